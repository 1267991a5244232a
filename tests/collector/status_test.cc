#include "collector/report/status_report.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

TEST(Status, CountsThePartsThatItLeavesOut) {
  JobStatus status{.job = "job", .worlds = {{}}};
  status.parts.resize(70, {.directory = {{0, {}}}});
  EXPECT_THAT(StatusText(status), testing::HasSubstr("--json has 6 more."));
}

}  // namespace
}  // namespace hangscope
