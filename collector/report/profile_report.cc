#include "collector/report/profile_report.h"

#include <fmt/core.h>

#include "collector/analysis/phrases.h"
#include "collector/report/json.h"
#include "collector/report/text_table.h"
#include "schemas/text.h"

namespace hangscope {

void ProfileSummary::Add(const RankProfile& profile) {
  ranks.Add(profile.rank);
  samples += profile.samples;
  missed_samples += profile.missed_samples;
  if (!profile.cut_short.empty()) AddUnanswered(cut_short, {profile.rank}, profile.cut_short);
}

std::string ProfileText(const ProfileSummary& summary) {
  if (summary.ranks.empty())
    return "No rank gave a profile, so no trace was written.\n" +
           UnansweredText(summary.unanswered);
  std::string text = fmt::format(
      "Sampled {} for {:g} s at {} Hz: {}, {} missed.\nWrote {}; open it at "
      "https://ui.perfetto.dev\n",
      summary.ranks.Label(), summary.window.duration_ns / 1e9, summary.window.rate_hz,
      Count(summary.samples, "sample"), summary.missed_samples, Printable(summary.path));
  for (const auto& [ranks, reason] : summary.cut_short) {
    text += fmt::format("Sampling of {} ended early: {}\n", ranks.Label(), Printable(reason));
  }
  return text + UnansweredText(summary.unanswered);
}

std::string ProfileJson(const ProfileSummary& summary) {
  return Serialise({{"trace", summary.ranks.empty() ? Json() : Json(summary.path)},
                    {"ranks", ToJson(summary.ranks)},
                    {"duration_seconds", summary.window.duration_ns / 1e9},
                    {"rate_hz", summary.window.rate_hz},
                    {"samples", summary.samples},
                    {"missed_samples", summary.missed_samples},
                    {"cut_short", ToJson(summary.cut_short)},
                    {"unanswered", ToJson(summary.unanswered)}});
}

}  // namespace hangscope
