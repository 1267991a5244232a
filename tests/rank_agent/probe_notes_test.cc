#include "rank_agent/agent/processes/probe_notes.h"

#include "tests/matchers.h"

namespace hangscope {
namespace {

TEST(ProbeNotesTest, ANoteWithANumberThatDoesNotFitIsDropped) {
  ProbeNotes notes;
  notes.Apply(R"({"capture_began_ns": 5})", 1);
  for (const std::string& number : {std::string(109, '7'), std::string("-1e30")})
    notes.Apply(R"({"collectives": {}, "capture_ended_ns": )" + number + "}", 1);
  EXPECT_TRUE(notes.Capturing(10));
  notes.Apply(R"({"collectives": {}, "capture_ended_ns": 7})", 1);
  EXPECT_FALSE(notes.Capturing(10));
}

}  // namespace
}  // namespace hangscope
