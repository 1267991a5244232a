#include "collector/trace/cluster_profile.h"

#include <list>

#include "collector/analysis/profile/clock_aligner.h"
#include "collector/trace/write/rank_tracks.h"
#include "collector/trace/write/trace_copier.h"
#include "schemas/base/compression.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

bool HasOnlyHostTimes(const RankProfile& profile) {
  return profile.collectives &&
         std::ranges::any_of(
             profile.collectives->records,
             [&](const CollectiveRecord& record) {
               return profile.collectives->groups[record.group].backend.starts_with("nccl");
             }) &&
         std::ranges::none_of(profile.collectives->records, &CollectiveRecord::started_ns);
}

// The frames must outlive it.
ByteSource FromFrames(const std::vector<Bytes>& frames) {
  return [&frames, next = size_t{0}, piece = std::string()]() mutable {
    piece = next == frames.size() ? "" : Decompress(frames[next++].value, kMaxTorchTraceFrameBytes);
    return std::string_view(piece);
  };
}

}  // namespace

void ClusterProfile::Add(const RankProfile& profile, const ProfileQuery& query) {
  entries_[profile.rank] = {.place = spool_.Put(Encode(profile)), .clock = profile.clock};
  summary_.window = {query.start_ns, query.start_ns + query.duration_ns};
  if (profile.collectives) communicators_.Add(*profile.collectives);
  summary_.samples += profile.samples;
  summary_.missed_samples += profile.missed_samples;
  if (!profile.cut_short.empty())
    AddUnanswered(summary_.cut_short, {profile.rank}, Reason::Other(profile.cut_short));
  for (const std::string& note : profile.notes) Note(profile.rank, note);
  if (HasOnlyHostTimes(profile)) {
    Note(profile.rank,
         "NCCL's collectives are timed as the host queues them; `hangscope --nccl` times them on "
         "the device");
  }
}

void ClusterProfile::Add(Rank rank, const SavedFile& file, TraceSurvey survey) {
  RankProfile profile{.rank = rank, .host = survey.host};
  profile.collectives = std::exchange(survey.collectives, {});
  profile.collectives->rank = rank;
  entries_[rank] = {spool_.Put(Encode(profile)), file, std::move(survey)};
}

void ClusterProfile::AlignFiles() {
  ClockAligner aligner;
  std::list<Rank> left;
  for (const auto& [rank, entry] : entries_) left.push_back(rank);
  // Ranks that share no collective with the others start an island of their own.
  for (bool stuck = true; !left.empty();) {
    const size_t before = left.size();
    std::erase_if(left, [&](Rank rank) {
      Entry& entry = entries_.at(rank);
      const RankCollectives records = *Decode<RankProfile>(spool_.Get(entry.place)).collectives;
      const auto fit = aligner.Compare(records);
      if (!fit && !records.records.empty() && !std::exchange(stuck, false)) return false;
      if (fit) entry.clock = fit->clock;
      entry.unpaired = fit && !fit->consistent;
      if (!entry.unpaired) aligner.Place(records, entry.clock.offset_ns);
      if (entry.clock.offset_ns != 0) {
        Note(rank,
             fmt::format("its clock was {:+.3f} s off, going by its collectives, and is corrected",
                         static_cast<double>(entry.clock.offset_ns) / 1e9));
      } else if (entry.unpaired || (!fit && rank != entries_.begin()->first)) {
        Note(rank, "its collectives pair with no lower rank's, so its clock is as it was");
      }
      return true;
    });
    stuck = left.size() + 1 >= before;
  }
  summary_.window = {INT64_MAX, INT64_MIN};
  for (const auto& [rank, entry] : entries_) {
    const int64_t offset_ns = entry.clock.offset_ns;
    summary_.window = {std::min(summary_.window.begin, entry.survey->first_ns - offset_ns),
                       std::max(summary_.window.end, entry.survey->times.window.end - offset_ns)};
  }
}

RankProfile ClusterProfile::Load(const Entry& entry) const {
  RankProfile profile = Decode<RankProfile>(spool_.Get(entry.place));
  if (profile.collectives) communicators_.Resolve(*profile.collectives);
  if (!entry.file) return profile;
  profile.clock = entry.clock;
  for (ProcessGroup& group : profile.collectives->groups) group.misnumbered |= entry.unpaired;
  for (CollectiveRecord& record : profile.collectives->records)
    MoveBack(record, entry.clock.offset_ns);
  return profile;
}

const ProfileSummary& ClusterProfile::Analyse(const Worlds& worlds) {
  if (entries_.empty()) return summary_;
  if (entries_.begin()->second.file) AlignFiles();
  communicators_.Conclude();
  analysis_.emplace(summary_.window, entries_.size(), worlds);
  std::pair<int64_t, int64_t> worst_errors;
  for (const auto& [rank, entry] : entries_) {
    summary_.ranks.Add(rank);
    analysis_->Meet(Load(entry));
    worst_errors =
        std::minmax({worst_errors.second, std::max(worst_errors.first, entry.clock.error_ns)});
  }
  summary_.clock_error_ns = worst_errors.first + worst_errors.second;
  for (auto& [rank, entry] : entries_) Measure(rank, entry);
  summary_.conclusion = analysis_->Conclude();
  if (analysis_->Overflowed()) {
    AddUnanswered(summary_.notes, summary_.ranks,
                  Reason::Other(fmt::format("only {} collectives were paired; choose fewer --ranks",
                                            Meetings::kMostMeetings)));
  }
  return summary_;
}

void ClusterProfile::Measure(Rank rank, Entry& entry) {
  const RankProfile profile = Load(entry);
  try {
    if (!profile.torch_trace.empty()) {
      entry.survey = SurveyTrace(FromFrames(profile.torch_trace));
      entry.survey->collectives = {};
    }
  } catch (const Error& error) {
    Note(rank, fmt::format("torch.profiler's trace is left out, since {}", error.what()));
  }
  std::optional<TraceTimes> times;
  if (entry.survey) {
    times = std::move(entry.survey->times);
    times->MoveBack(entry.clock.offset_ns);
    if (const size_t count = entry.survey->unreadable_events)
      Note(rank, fmt::format("{} left out as malformed", Count(count, "event")));
    if (const size_t count = entry.survey->events_not_utf8)
      Note(rank, fmt::format("{} left out for text that is not UTF-8", Count(count, "event")));
  }
  analysis_->Measure(profile, times ? &*times : nullptr);
  entry.bytes = DrawnSize(profile, !entry.file ? analysis_->StaysOf(profile).size() : 0) +
                (entry.survey ? entry.survey->bytes : 0);
  summary_.bytes += entry.bytes;
}

RankSet ClusterProfile::Choose(const RankSet& culprits, size_t most_bytes) const {
  if (summary_.bytes <= most_bytes && entries_.size() <= kMostRanksInTrace) return summary_.ranks;
  std::vector<Rank> wanted = (culprits & summary_.ranks).ToVector();
  // A culprit means little without a rank that waits for it.
  auto place = wanted.begin() + std::min<ptrdiff_t>(std::ssize(wanted), 1);
  const std::vector<RankClass>& classes = summary_.conclusion.classes;
  for (const RankClass& alike : classes) place = wanted.insert(place, alike.ranks.First()) + 1;
  for (const RankClass& alike : classes) {
    if (20 * alike.ranks.size() <= entries_.size())
      std::ranges::copy(alike.ranks.ToVector(), std::back_inserter(wanted));
  }
  RankSet chosen;
  size_t bytes = 0;
  for (const Rank rank : wanted) {
    const size_t more = entries_.at(rank).bytes;
    if (chosen.Contains(rank) || chosen.size() == kMostRanksInTrace ||
        (!chosen.empty() && bytes + more > most_bytes))
      continue;
    chosen.Add(rank);
    bytes += more;
  }
  return chosen;
}

void ClusterProfile::Write(const RankSet& ranks, const TraceWriter::Sink& sink) const {
  TraceWriter writer(sink, summary_.window.begin);
  Arrows arrows(summary_.window.begin);
  constexpr size_t kFilesAtOnce = 8;
  std::vector<Rank> files;
  for (const Rank rank : ranks.ToVector()) {
    const Entry& entry = entries_.at(rank);
    !entry.file ? WriteLive(entry, arrows, writer) : files.push_back(rank);
    if (files.size() == kFilesAtOnce) WriteFiles(std::exchange(files, {}), arrows, writer);
  }
  if (!files.empty()) WriteFiles(files, arrows, writer);
  arrows.Draw(writer);
  writer.Finish(fmt::format(R"("clock_error_ns":{},"ranks":"{}","ranks_left_out":"{}")",
                            summary_.clock_error_ns, ranks.ToString(),
                            (summary_.ranks - ranks).ToString()));
}

void ClusterProfile::WriteLive(const Entry& entry, Arrows& arrows, TraceWriter& writer) const {
  const RankProfile profile = Load(entry);
  const int64_t start_ns = summary_.window.begin;
  BeginRank(profile, writer);
  DrawCollectives(profile, analysis_->StaysOf(profile), start_ns, arrows, writer);
  DrawThreads(profile, writer);
  if (!entry.survey) return;
  TraceCopier copier(
      "torch.profiler's trace", [&] { return FromFrames(profile.torch_trace); }, *entry.survey,
      start_ns + entry.clock.offset_ns, writer);
  for (std::string piece; !(piece = copier.NextPiece()).empty();) writer.AddEvents(piece);
}

void ClusterProfile::WriteFiles(std::span<const Rank> ranks, Arrows& arrows,
                                TraceWriter& writer) const {
  const int64_t start_ns = summary_.window.begin;
  std::list<TraceCopier> copiers;
  for (const Rank rank : ranks) {
    const Entry& entry = entries_.at(rank);
    BeginRank(Load(entry), writer);
    copiers.emplace_back(
        entry.file->path, [&] { return entry.file->Open(); }, *entry.survey,
        start_ns + entry.clock.offset_ns, writer);
  }
  CopyTogether(copiers, writer);
  for (const Rank rank : ranks) {
    const std::vector<Stay> stays = analysis_->StaysOf(Load(entries_.at(rank)));
    for (const auto& [track, drawn] : copiers.front().Collectives()) {
      const auto stay = std::ranges::lower_bound(stays, start_ns + drawn.begin, {},
                                                 [](const Stay& one) { return one.span.begin; });
      if (stay != stays.end() && stay->span.begin == start_ns + drawn.begin)
        arrows.Add(stay->meeting, rank, track, drawn);
    }
    copiers.pop_front();
  }
}

}  // namespace hangscope
