#include "rank_agent/agent/processes/probe_notes.h"

#include <csignal>
#include <nlohmann/json.hpp>

#include "rank_agent/inspect/native/waiting_frames.h"
#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/error.h"
#include "schemas/base/whole_numbers.h"

namespace hangscope {
namespace {

GroupMembers MembersIn(const nlohmann::json& runs) {
  std::vector<RankSet::Range> ranges;
  for (const auto& run : runs) ranges.push_back({run.at(0), run.at(1)});
  return GroupMembers(ranges);
}

bool State(const nlohmann::json& note, ProbeNotes& notes) {
  Membership claim{note.at("rank"), note.at("world_size"), note.at("store"), note.at("host"), true};
  if (claim.rank < 0 || claim.rank >= claim.size || claim.size > kRankLimit) return false;
  notes.claim = std::move(claim);
  notes.ending.reset();  // It has come back, for a new group.
  notes.traceback.clear();
  return true;
}

// nccl2 does not name its watchdog, which aborts the process when an operation times out. The
// probe holds the thread meanwhile, so its stack tells.
std::string NameOfDyingThread(pid_t pid, pid_t thread, const nlohmann::json& note) {
  try {
    Registers held{note.value("pc", uint64_t{0})};
    held.values[kStackPointer] = note.value("sp", uint64_t{0});
    if (note.value("signal", 0) == SIGABRT &&
        InFunction(FramesAbove(ProcessView(pid), held), "c10d::nccl2::"))
      return "nccl2's watchdog";
  } catch (const Error&) {
    // It has gone already.
  }
  return KernelName(pid, thread);
}

Raising RaisingIn(const nlohmann::json& note, const char* key) {
  Raising raising;
  for (const auto& exception : note.value(key, nlohmann::json::array()))
    raising.exceptions.push_back({exception.at(0), exception.at(1), exception.at(2)});
  for (const auto& frame : note.value("traceback", nlohmann::json::array()))
    raising.traceback.push_back({frame.at(0), frame.at(1), frame.at(2)});
  return raising;
}

// PyTorch's watchdog aborts over an error of the rank's own GPU just as over a peer's absence. The
// rest of the message is left where it is, since nothing has masked it.
void AddCudaError(pid_t pid, const nlohmann::json& note, Ending& ending) try {
  const std::string text =
      ProcessMemory(pid).Read(note.value("what", uint64_t{0}), note.value("what_bytes", 0));
  if (const size_t at = text.find("CUDA error: "); at != text.npos)
    ending.exceptions = {{"AcceleratorError", text.substr(at, text.find('\n', at) - at)}};
} catch (const Error&) {
  // It has gone already.
}

void ApplyEnding(const nlohmann::json& note, pid_t pid, ProbeNotes& notes) {
  if (!notes.ending) notes.ending = {note.at("ending_ns").get<int64_t>()};
  Ending& ending = *notes.ending;
  if (ending.announced) return;  // The first failure is the cause.
  ending.cause_ns = note.at("ending_ns");
  ending.signal = note.value("signal", 0);
  Raising raised = RaisingIn(note, "exceptions");
  ending.exceptions = std::move(raised.exceptions);
  if (!raised.traceback.empty() && (notes.traceback.empty() || !ending.exceptions.empty()))
    notes.traceback = std::move(raised.traceback);
  if (ending.signal != 0) notes.traceback.clear();
  if (note.contains("printed")) {
    notes.printed = note.at("printed");
    notes.dead_thread.clear();
  }
  if (note.contains("handling")) ending.handling = RaisingIn(note, "handling").exceptions;
  ending.deliberate = note.value("deliberate", false);
  ending.passed_on_from = RankSet::Of(note.value("passed_on_from", std::vector<Rank>()));
  ending.announced = ending.signal != 0 || !ending.exceptions.empty();
  if (ending.signal == SIGABRT) AddCudaError(pid, note, ending);
  if (const pid_t thread = note.value("thread", pid); thread != pid)
    ending.thread = NameOfDyingThread(pid, thread, note);
}

void ApplyGroup(const nlohmann::json& note, ProbeNotes& notes) {
  notes.group_names.push_back(note.at("group"));
  if (!State(note, notes)) return;
  notes.joined = true;
  notes.recording = note.at("recording");
  notes.loose_events |= note.at("loose_events").get<bool>();
  for (const auto& [backend, address] : note.at("recorders").items()) {
    // Before torch 2.16, which tells every address, only these two record anything.
    if (address != 0 || backend == "gloo" || backend == "nccl") notes.recorders[backend] = address;
  }
  notes.group_objects[note.at("object")] = note.at("group");
  notes.captured.erase(note.at("group"));
  notes.setup.begun.erase(note.at("group"));
  const auto [entry, first_of_its_name] = notes.groups.try_emplace(note.at("group"));
  KnownGroup& group = entry->second = {};
  if (!first_of_its_name) group.remade_ns = note.at("began_ns");
  group.members = MembersIn(note.at("members"));
  group.description = note.at("description");
  group.blocking_wait = note.at("blocking_wait");
}

void ApplySetup(const nlohmann::json& note, ProbeNotes& notes) {
  constexpr int64_t kMostTurns = 256;
  Setup& setup = notes.setup;
  const std::string call = note.at("setup");
  setup.call = call == "new_group"               ? Setup::kNewGroup
               : call == "split_group"           ? Setup::kSplitGroup
               : call == "destroy_process_group" ? Setup::kDestroy
                                                 : Setup::kNone;
  setup.group = note.value("of", "");
  setup.needs = MembersIn(note.value("needs", nlohmann::json::array())).Set();
  if (!note.contains("begun")) return;
  const int64_t turn = setup.begun[setup.group] = note.at("begun");
  if (!note.contains("makes")) return;
  // Later turns are of an earlier world.
  std::erase_if(notes.groups_begun, [&](const auto& one) {
    return one.first > turn || one.first <= turn - kMostTurns;
  });
  notes.groups_begun[turn] = {MembersIn(note.at("makes")).Set(), note.at("named")};
}

RayNote RayNoteIn(const nlohmann::json& note) {
  const std::string actor = note.value("actor", "");
  return {note.at("driver") ? Role::kDriver
          : actor.empty()   ? Role::kTaskWorker
                            : Role::kActor,
          {note.at("cluster"), note.at("ray_job"), actor, note.value("name", "")},
          note.value("actor_class", "")};
}

void ApplyDeadWorker(const nlohmann::json& note, std::vector<DeadChild>& dead) {
  constexpr size_t kMostKept = 4;
  const int32_t code = note.at("code");
  if (dead.size() == kMostKept) dead.erase(dead.begin());
  dead.push_back({note.at("dead_worker"),
                  {.time_ns = note.at("at_ns"),
                   .signal = std::max(-code, 0),
                   .exit_code = std::max(code, -1)}});
}

void ApplyCaptureEnd(const nlohmann::json& note, ProbeNotes& notes) {
  const int64_t now_ns = note.at("capture_ended_ns");
  // It may be any of those under way, so it ends them all.
  for (auto open = notes.captures.rbegin();
       open != notes.captures.rend() && open->second == INT64_MAX; ++open)
    open->second = now_ns;
  for (const auto& [group, count] : note.at("collectives").items()) {
    const int64_t total = notes.Captured(group, now_ns) + count.get<int64_t>();
    notes.captured[group][now_ns] = total;
  }
}

void ApplyDestroyed(const nlohmann::json& objects, ProbeNotes& notes) {
  for (const uint64_t object : objects) {
    if (const auto name = notes.group_objects.extract(object))
      notes.groups[name.mapped()].destroyed = true;
  }
}

}  // namespace

void ProbeNotes::Apply(std::string_view line, pid_t pid) try {
  const auto note = ParseWithWholeNumbers(line);
  if (note.contains("ending_ns")) {
    ApplyEnding(note, pid, *this);
  } else if (note.contains("exit_code")) {
    exit_code = note.at("exit_code").get<uint8_t>();
  } else if (note.contains("nccl_ring")) {
    try {
      nccl = std::make_shared<NcclRecords>(pid, note.at("nccl_ring").get<int>());
    } catch (const Error& error) {
      nccl_problem = error.what();
    }
  } else if (note.contains("raising")) {
    raising = RaisingIn(note, "raising");
  } else if (note.contains("setup")) {
    ApplySetup(note, *this);
  } else if (note.contains("dead_thread")) {
    dead_thread = note.at("dead_thread");
    printed = note.at("printed");
  } else if (note.contains("ray_job")) {
    ray = RayNoteIn(note);
  } else if (note.contains("starts")) {
    started_elsewhere = {note.at("host"), note.at("starts")};
  } else if (note.contains("key_set")) {
    keys_set.push_back(note.at("key_set"));
  } else if (note.contains("dead_worker")) {
    ApplyDeadWorker(note, dead_workers);
  } else if (note.contains("settings")) {
    settings = note.at("settings").get<NamedValues>();
  } else if (note.contains("destroyed")) {
    ApplyDestroyed(note.at("destroyed"), *this);
  } else if (note.contains("capture_began_ns")) {
    captures[note.at("capture_began_ns")] = INT64_MAX;
    loose_events = true;
  } else if (note.contains("capture_ended_ns")) {
    ApplyCaptureEnd(note, *this);
  } else if (note.contains("raised_ns")) {
    exceptions.emplace(note.at("thread"), note.at("raised_ns"));
  } else if (note.contains("group")) {
    ApplyGroup(note, *this);
  } else {
    State(note, *this);
  }
} catch (const std::exception&) {
  // The group's members then show as unknown.
}

bool ProbeNotes::Raised(int64_t thread, int64_t time_ns, int64_t next_call_ns) const {
  // A timeout raises too, but much later.
  constexpr int64_t kAtOnceNs = 100'000'000;
  const auto next = exceptions.lower_bound({thread, time_ns});
  return next != exceptions.end() && next->first == thread &&
         next->second < std::min(time_ns + kAtOnceNs, next_call_ns);
}

int64_t ProbeNotes::Captured(const std::string& group, int64_t time_ns) const {
  const auto totals = captured.find(group);
  if (totals == captured.end()) return 0;
  const auto after = totals->second.upper_bound(time_ns);
  return after == totals->second.begin() ? 0 : std::prev(after)->second;
}

bool ProbeNotes::Capturing(int64_t time_ns) const {
  const auto after = captures.upper_bound(time_ns);
  return after != captures.begin() && time_ns <= std::prev(after)->second;
}

}  // namespace hangscope
