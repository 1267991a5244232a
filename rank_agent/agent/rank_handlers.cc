#include "rank_agent/agent/rank_handlers.h"

#include "rank_agent/agent/collectives/setup_wait.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"
#include "schemas/payloads/handlers.h"

namespace hangscope {
namespace {

ListedHandler Describe(std::string_view entry, Rank rank) {
  const std::string name(entry.substr(1));
  if (name.starts_with(probe::kOwnHandlerMark))
    return {std::string(name.substr(1)), "hangscope", {rank}};
  return {name, entry.front() == probe::kTorchsMark ? "pytorch" : "job", {rank}};
}

// PyTorch's dump runs inside the rank. It walks maps that a new group or communicator changes, and
// ProcessGroupNCCL's queries the CUDA events of all entries that were never retired.
void RequireSafeDump(const LocalRank& rank, std::string_view handler) {
  // The first look at the recorder fixes its size, which the job may yet mean to set.
  if (!rank.info.joined)
    throw Declined(Reason::kNotJoined, "it has not joined a PyTorch process group");
  const ProbeNotes notes = rank.Probe().Notes();
  if (SetupOf(rank, notes).call != Setup::kNone)
    throw Error("PyTorch's own dump could crash it while it sets up a group");
  if (notes.loose_events && handler.starts_with("dump_nccl_trace")) {
    throw Error(
        "PyTorch's own dump could crash a rank that has blocking waits, no event cache or CUDA "
        "graphs");
  }
}

std::string AnswerOf(const LocalRank& rank, const HandlerQuery& query, Instant deadline) {
  const std::string name =
      query.name == kStoreHandler ? probe::kOwnHandlerMark + query.name : query.name;
  auto text = CallHandler(rank, name, query.arguments, deadline, kMaxHandlerAnswerBytes);
  if (!text) throw Declined(Reason::kNoSuchHandler, "it has no such handler");
  return std::move(*text);
}

}  // namespace

std::optional<std::string> CallHandler(const LocalRank& rank, const std::string& name,
                                       const ProbeLink::Arguments& arguments, Instant deadline,
                                       size_t most_bytes) {
  if (rank.info.state == ProcessState::kStopped) throw Error("the process is stopped");
  if (probe::ReadsRecorder(name)) RequireSafeDump(rank, name);
  if (!rank.probe) return std::nullopt;
  return rank.probe->Call(name, arguments, "its handler").Rest(deadline, most_bytes);
}

void CallRankHandler(const Work& work) {
  const auto query = Decode<HandlerQuery>(work.answer->Arguments());
  if (!probe::IsHandlerName(query.name))
    throw Declined(Reason::kNoSuchHandler, "it has no such handler");
  if (const char* refusal = probe::WhyRefused(query.name)) throw Error("{}", refusal);
  // Each answer leaves at once, so that it never waits for another rank's handler.
  AnswerForEachRank(work, [query, answer = work.answer](const LocalRank& rank) {
    const RankSet ranks{rank.number};
    answer->Send(ranks, Encode(HandlerAnswer{ranks, {AnswerOf(rank, query, answer->Deadline())}}));
  });
}

void ListRankHandlers(const Work& work) {
  constexpr size_t kMostBytes = 1 << 20;
  AnswerForEachRank(work, [answer = work.answer](const LocalRank& rank) {
    HandlerList list;
    const std::string entries =
        rank.probe ? rank.probe->HandlerNames().Rest(answer->Deadline(), kMostBytes).value_or("")
                   : "";
    for (const std::string_view entry : Split(entries, '\0')) {
      if (!entry.empty()) list.handlers.push_back(Describe(entry, rank.number));
    }
    answer->Send({rank.number}, Encode(list));
  });
}

}  // namespace hangscope
