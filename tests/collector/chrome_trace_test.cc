#include "collector/trace/chrome_trace.h"

#include <nlohmann/json.hpp>

#include "tests/matchers.h"

namespace hangscope {
namespace {

TEST(ChromeTrace, ASliceLastsWhileItsFunctionIsOnTheStack) {
  const RankProfile profile{
      .frames = {{"main", "t.py", 1}, {"main", "t.py", 2}, {"load\"\n", "t.py", 9}},
      .nodes = {{kNoNode, 0}, {0, 2}, {kNoNode, 1}},
      .threads = {{.changes = {{1000, 1}, {5000, 2}, {7000, 1}, {9000, kNoNode}}}}};
  std::string text;
  ChromeTrace trace([&](std::string_view piece) { text += piece; }, 0);
  trace.Add(profile);
  trace.Finish();

  std::vector<std::tuple<std::string, int, int>> slices;
  const auto parsed = nlohmann::json::parse(text);
  for (const auto& event : parsed["traceEvents"]) {
    if (event["ph"] == "X") slices.emplace_back(event["name"], event["ts"], event["dur"]);
  }
  EXPECT_THAT(slices, ElementsAre(std::tuple("main", 1, 8), std::tuple("load\"\n", 1, 4),
                                  std::tuple("load\"\n", 7, 2)));
}

}  // namespace
}  // namespace hangscope
