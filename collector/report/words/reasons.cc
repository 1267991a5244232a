#include "collector/report/words/reasons.h"

#include <fmt/core.h>

#include <array>

namespace hangscope {
namespace {

struct ReasonWords {
  std::string_view name;
  std::string_view sentence;  // {0} is the detail, and {1} the seconds
};

// In the order of the codes.
constexpr std::array<ReasonWords, Reason::kNoSuchHandler + 1> kReasonWords = {{
    {"other", "{0}"},
    {"exited", "the process has exited"},
    {"unreported",
     "no agent reports it: it has not started, has ended, or cannot reach this broker"},
    {"contested", "processes on {0} both claim it"},
    {"silent", "host silent for {1:.0f} s"},
    {"disconnected", "its agent disconnected, last heard {1:.0f} s ago"},
    {"left", "its agent disconnected while answering"},
    {"timed_out", "no answer within {1:g} s"},
    {"read_timed_out", "reading the process did not finish in time"},
    {"agent_busy", "the agent is busy with other requests"},
    {"not_joined", "{0}"},
    {"no_such_handler", "it has no handler of that name"},
}};

const ReasonWords& WordsOf(Reason::Code code) {
  return kReasonWords[code < kReasonWords.size() ? code : Reason::kOther];
}

}  // namespace

std::string Describe(const Reason& reason) {
  return fmt::format(fmt::runtime(WordsOf(reason.code).sentence), reason.detail, reason.seconds);
}

std::string_view NameOf(Reason::Code code) {
  return WordsOf(code).name;
}

}  // namespace hangscope
