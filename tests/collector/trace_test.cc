#include <nlohmann/json.hpp>

#include "collector/analysis/profile/gpu_time.h"
#include "collector/trace/read/event_stream.h"
#include "collector/trace/read/trace_event.h"
#include "collector/trace/write/lanes.h"
#include "collector/trace/write/rank_tracks.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

TEST(RankTracks, ASliceLastsWhileItsFunctionIsOnTheStack) {
  const RankProfile profile{
      .frames = {{"main", "t.py", 1}, {"main", "t.py", 2}, {"load\"\n", "t.py", 9}},
      .nodes = {{kNoNode, 0}, {0, 2}, {kNoNode, 1}},
      .threads = {{.changes = {{1000, 1}, {5000, 2}, {7000, 1}, {9000, kNoNode}}}}};
  std::string text;
  TraceWriter writer([&](std::string_view piece) { text += piece; }, 0);
  DrawThreads(profile, writer);
  writer.Finish("");

  std::vector<std::tuple<std::string, int, int, bool>> slices;
  const auto parsed = nlohmann::json::parse(text);
  for (const auto& event : parsed["traceEvents"]) {
    if (event["ph"] == "X")
      slices.emplace_back(event["name"], event["ts"], event["dur"],
                          event["args"].contains("unfinished"));
  }
  EXPECT_THAT(slices,
              ElementsAre(std::tuple("main", 1, 8, true), std::tuple("load\"\n", 1, 4, false),
                          std::tuple("load\"\n", 7, 2, true)));
}

TEST(Lanes, SlicesOnOneTrackNestHoweverManyOverlap) {
  std::vector<PlacedSlice> slices;
  slices.reserve(200);
  for (int64_t i = 0; i < 200; ++i) slices.push_back({{i * 37 % 101, i * 37 % 101 + i % 90 + 1}});
  TraceWriter writer([](std::string_view) {}, 0);
  PlaceInLanes(slices, true, "lane", writer);
  for (const PlacedSlice& first : slices) {
    for (const PlacedSlice& second : slices) {
      EXPECT_FALSE(first.track.tid == second.track.tid && first.span.begin < second.span.begin &&
                   second.span.begin < first.span.end && first.span.end < second.span.end);
    }
  }
}

std::vector<std::string> EventsIn(std::string_view text, size_t piece_size) {
  EventStream stream([&] {
    const std::string_view piece = text.substr(0, piece_size);
    text.remove_prefix(piece.size());
    return piece;
  });
  std::vector<std::string> events;
  while (const auto event = stream.Next()) events.emplace_back(*event);
  return events;
}

constexpr std::string_view kAwkward =
    R"({"a": {"traceEvents": [1]}, "n": 1 ,"traceEvents" : [ {"name":"\\\"}]"},{"b":[{}],"c":"\\"}], "z":2})";

TEST(EventStream, WhereThePiecesEndMakesNoDifference) {
  for (size_t size = 1; size <= kAwkward.size(); ++size)
    EXPECT_THAT(EventsIn(kAwkward, size),
                ElementsAre(R"({"name":"\\\"}]"})", R"({"b":[{}],"c":"\\"})"));
}

TEST(EventStream, WhereALetterLiesInAWordMakesNoDifference) {
  for (const char* letters : {"|", "]", "{", R"(\")", R"(\\)", "é", R"(","":"})"}) {
    for (size_t before = 0; before < 17; ++before) {
      const std::string event = R"({"a":")" + std::string(before, 'x') + letters + R"(","b":[]})";
      EXPECT_THAT(EventsIn(fmt::format("[{0},{0}]", event), 1000), ElementsAre(event, event));
    }
  }
}

TEST(EventStream, EveryShorterTextIsCutOff) {
  for (size_t size = 1; size < kAwkward.size(); ++size)
    EXPECT_EQ(ErrorOf([&] { EventsIn(kAwkward.substr(0, size), 7); }), "it is cut off") << size;
}

TEST(EventStream, AStrayQuoteSwallowsNoOtherEvent) {
  constexpr std::string_view kText = R"([{"ph":"a"b"}, {"ph":"X"})";
  for (size_t size = 1; size <= kText.size(); ++size)
    EXPECT_THAT(EventsIn(kText, size), ElementsAre(R"({"ph":"a"b"}, )", R"({"ph":"X"})"));
}

TEST(TraceEvent, TimesKeepEveryNanosecond) {
  EXPECT_EQ(ParseNanoseconds("1682725898236567.001"), 1682725898236567001);
  EXPECT_EQ(ParseNanoseconds("-0.5"), -500);
  EXPECT_EQ(ParseNanoseconds("\"68.0\""), 68000);
  EXPECT_EQ(ParseNanoseconds("1.5e3"), 1500000);
  for (const char* bad : {"", "\"", "null", "1e300", "1e999", "99999999999999999", "1.x"})
    EXPECT_EQ(ParseNanoseconds(bad), std::nullopt) << bad;
}

TEST(GpuTime, StreamsThatOverlapCountOnce) {
  GpuTimer timer;
  timer.AddKernel(0, "gemm", {-10, 30});
  timer.AddKernel(0, "relu", {20, 40});
  timer.AddKernel(0, "ncclDevKernel_AllReduce", {35, 60});
  timer.AddCopy(0, {90, 200});
  const GpuTime time = timer.Over({0, 100}).value();
  EXPECT_THAT((std::vector{time.compute, time.communication, time.overlap, time.idle}),
              testing::Pointwise(testing::DoubleNear(1e-9), {0.4, 0.25, 0.05, 0.3}));
}

}  // namespace
}  // namespace hangscope
