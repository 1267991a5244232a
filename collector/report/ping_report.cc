#include "collector/report/ping_report.h"

#include <fmt/core.h>

#include "collector/report/json.h"
#include "collector/report/text/text_table.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

std::string Time(const RoundTrip& trip) {
  return fmt::format("{:.2f} ms", 1e3 * Seconds(trip.time));
}

}  // namespace

std::string PingText(const Gathered<std::vector<RoundTrip>>& pings) {
  constexpr size_t kSlowestListed = 16;
  const std::vector<RoundTrip>& trips = pings.answers;
  std::string text = Count(trips.size(), "agent") + " answered";
  if (trips.empty()) return text + ".\n" + UnansweredText(pings.unanswered);
  text += fmt::format(": fastest {}, median {}, slowest {}\n\n", Time(trips.front()),
                      Time(trips[trips.size() / 2]), Time(trips.back()));
  TextTable table;
  table.Add({"RANKS", "HOST", "ROUND TRIP"});
  for (size_t i = 0; i < trips.size() && i < kSlowestListed; ++i) {
    const RoundTrip& trip = trips[trips.size() - 1 - i];
    table.Add({trip.ranks.Brief(), trip.host, Time(trip)});
  }
  if (trips.size() > kSlowestListed)
    table.Add({fmt::format("... and {} faster", trips.size() - kSlowestListed)});
  return text + table.Render() + UnansweredText(pings.unanswered);
}

std::string PingJson(const Gathered<std::vector<RoundTrip>>& pings) {
  const auto trip_json = [](const RoundTrip& trip) {
    return Json{{"ranks", ToJson(trip.ranks)},
                {"host", trip.host},
                {"round_trip_seconds", Seconds(trip.time)}};
  };
  return Serialise(
      {{"agents", JsonArray(pings.answers, trip_json)}, {"unanswered", ToJson(pings.unanswered)}});
}

}  // namespace hangscope
