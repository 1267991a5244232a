#include "rank_agent/agent/collectives/setup_wait.h"

#include <algorithm>
#include <set>

#include "rank_agent/inspect/native/waiting_frames.h"
#include "rank_agent/inspect/process_stacks.h"

namespace hangscope {
namespace {

using Locals = std::map<std::string, uint64_t>;

// Empty if neither the caller's variables nor the lack of any other group tell.
std::string GroupAmong(const Locals& locals, const ProbeNotes& notes) {
  std::set<std::string> named;
  for (const auto& [name, object] : locals) {
    if (notes.group_objects.contains(object)) named.insert(notes.group_objects.at(object));
  }
  if (named.size() == 1) return *named.begin();
  return notes.group_objects.size() == 1 ? notes.group_objects.begin()->second : "";
}

// A transfer outside a batch gets a communicator of its two ends, and all else one of the group.
RankSet Needed(const GroupMembers& members, const Stack& python_frames, const Locals& locals,
               const PythonReader& python) {
  const std::string& call = python_frames.front().function;
  if (call != "isend" && call != "irecv") return members.Set();
  if (InFunction(python_frames, "batch_isend_irecv")) return members.Set();
  const auto peer = locals.find(call == "isend" ? "group_dst" : "group_src");
  const auto position =
      peer == locals.end() ? std::nullopt : python.Objects().Integer(peer->second);
  const auto rank = position ? members.At(*position) : std::nullopt;
  return rank ? RankSet{*rank} : RankSet();
}

void FindLazyStart(const LocalRank& rank, const ProbeNotes& notes, Setup& setup) {
  ProcessStacks process(rank.info.pid);
  for (const ProcessStacks::Thread& thread : process.CurrentThreads()) {
    if (!thread.python) continue;
    const Stack frames = process.Python().ReadStack(*thread.python).frames;
    if (frames.empty()) continue;
    const bool in_c10d = frames.front().file.find("/torch/distributed/") != std::string::npos;
    if (!thread.python->main && !in_c10d) continue;
    if (!InFunction(process.WaitingFrames(thread), "c10d::ProcessGroupNCCL::initNCCLComm"))
      continue;
    const auto scopes = process.Python().Scopes(*thread.python, 1);
    const Locals locals = scopes.empty() ? Locals() : scopes.front().variables;
    setup.call = Setup::kFirstUse;
    setup.group = in_c10d ? GroupAmong(locals, notes) : "";
    if (const auto known = notes.groups.find(setup.group); known != notes.groups.end())
      setup.needs = Needed(known->second.members, frames, locals, process.Python());
    if (!setup.needs.empty()) setup.needs.Add(rank.InForce().rank);
    return;
  }
}

}  // namespace

Setup SetupOf(const LocalRank& rank, const ProbeNotes& notes) {
  Setup setup = notes.setup;
  if (setup.call != Setup::kNone || !notes.recorders.contains("nccl")) return setup;
  try {
    FindLazyStart(rank, notes, setup);
  } catch (const Error&) {
    // A stack that cannot be read, or keeps changing, shows no wait.
  }
  return setup;
}

}  // namespace hangscope
