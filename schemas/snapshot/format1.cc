// Each struct here lists the keys of format 1, and hides the members whose type has since changed.
// A type that is not here has not changed: add it before changing its keys or its row.
#include "schemas/snapshot/format1.h"

#include "schemas/base/text.h"
#include "schemas/bus/codec.h"
#include "schemas/bus/msgpack_forms.h"

namespace hangscope {
namespace {

// Each lists the fields that format 1 had, in place of today's list.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
struct ThreadState1 : ThreadState {
  std::string target;
  HANGSCOPE_MAP(ranks, state, call, target)
};

struct StackGroup1 : StackGroup {
  std::vector<ThreadState1> states;
  HANGSCOPE_MAP(ranks, frames, helper, thread, note, count, states, usage, holding_gil,
                holding_lock, waiting_for_gpu)
};

struct StacksAnswer1 {
  std::vector<StackGroup1> groups;
  std::vector<Activity> activity;
  std::vector<StackGroup1> others;
  HANGSCOPE_MAP(groups, activity, others)
};

struct ProcessGroup1 : ProcessGroup {
  std::vector<RankSet::Run> member_runs;
  HANGSCOPE_MAP(name, backend, description, members, local_id, misnumbered, size, positions,
                duplicate, unconfirmed, member_runs)
};

struct RankCollectives1 : RankCollectives {
  std::vector<ProcessGroup1> groups;
  RankSet making;
  HANGSCOPE_MAP(rank, groups, calls, sites, records, wrapped, counters, channels,
                unrecorded_transfers, ends_unseen, setup, making, taken_ns, usual_pause_ns)
};

struct Ending1 : Ending {
  std::string exception;
  Stack traceback;
  HANGSCOPE_MAP(time_ns, cause_ns, signal, exit_code, exception, traceback, thread, out_of_memory,
                announced)
};

struct RankInfo1 : ProcessInfo {
  Rank world_size = 0;
  std::optional<Ending1> ending;
  HANGSCOPE_MAP(world_size, pid, start_ticks, incarnation, state, joined, idle, asked_to_end,
                ending, pausing)
};

struct PlacedRank1 : PlacedRank {
  RankInfo1 info;
  HANGSCOPE_MAP(info, host, heard_ms_ago, clock)
};

struct Unanswered1 {
  RankSet ranks;
  std::string reason;
  HANGSCOPE_MAP(ranks, reason)
};

struct Look1 : Look {
  std::map<Rank, PlacedRank1> directory;
  std::vector<StackGroup1> stacks;
  std::vector<RankCollectives1> collectives;
  std::vector<Unanswered1> unanswered;
  HANGSCOPE_MAP(seconds, directory, stacks, activity, collectives, unanswered, unheard, sampled,
                parked)
};

struct Snapshot1 : Snapshot {
  std::vector<Look1> looks;
  std::vector<RankCollectives1> with_call_sites;
  std::vector<StacksAnswer1> close_ups;
  std::optional<double> waited_seconds;
  bool overdue = false;
  bool unsteady = false;
  HANGSCOPE_MAP(world_size, live, looks, with_call_sites, profiles, close_ups, hang_after_seconds,
                waited_seconds, overdue, unsteady, devices)
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

struct SetsAsBounds {
  static RankSet ReadSet(const msgpack::object& in) {
    const auto bounds = in.as<std::vector<Rank>>();
    if (bounds.size() % 2 != 0 || !std::ranges::is_sorted(bounds)) throw msgpack::type_error();
    RankSet set;
    for (size_t i = 0; i < bounds.size(); i += 2) set.AddRange(bounds[i], bounds[i + 1]);
    return set;
  }
};

Resource ResourceIn(const ThreadState1& state) {
  constexpr std::string_view kHeldBy = "a mutex that thread ";
  constexpr std::string_view kHolds = " holds";
  const std::string& text = state.target;
  if (text.empty()) return {};
  if (text == "a pipe") return {Resource::kPipe};
  if (text == "a socket") return {Resource::kSocket};
  if (text == "a mutex that it holds itself") return {Resource::kOwnMutex};
  if (text.starts_with(kHeldBy) && text.size() >= kHeldBy.size() + kHolds.size())
    return {Resource::kMutex,
            text.substr(kHeldBy.size(), text.size() - kHeldBy.size() - kHolds.size())};
  if (state.call == "wait4" && text.starts_with("pid "))
    return {.kind = Resource::kChild,
            .pid = static_cast<int32_t>(ParseInteger(text.substr(4)).value_or(0))};
  return {text.starts_with('/') ? Resource::kFile : Resource::kSocket, text};
}

// Its root cause was a part of the sentence, and stays a part of the message.
std::vector<Exception> ExceptionsIn(const std::string& text) {
  const size_t colon = text.find(": ");
  if (text.empty()) return {};
  return {{text.substr(0, colon), colon == text.npos ? "" : text.substr(colon + 2)}};
}

class Migration {
 public:
  Snapshot Convert(Snapshot1& old) {
    Snapshot snapshot = std::move(static_cast<Snapshot&>(old));
    snapshot.looks = Convert<Look>(old.looks);
    snapshot.with_call_sites = Convert<RankCollectives>(old.with_call_sites);
    snapshot.close_ups = Convert<RankCloseUp>(old.close_ups);
    for (HostDevices& host : snapshot.devices) {
      for (Gpu& gpu : host.gpus) gpu.owners = gpu.ranks;
    }
    if (snapshot.live) snapshot.worlds = {{snapshot.world_size}};
    if (old.unsteady || old.waited_seconds) snapshot.history.emplace();
    // The watchdog had timed one wait for the whole job, and found it long enough.
    if (const double waited = old.waited_seconds.value_or(0); waited > 0 && !old.unsteady) {
      const RankSet world = RankSet::FirstN(std::clamp(snapshot.world_size, 0, kRankLimit));
      snapshot.history->episodes = {{UINT32_MAX, 0, world, waited, waited}};
      snapshot.hang_after_seconds = waited;
      if (old.overdue) snapshot.slow_limit_seconds = waited;
    }
    return snapshot;
  }

 private:
  template <typename New, typename Old>
  std::vector<New> Convert(std::vector<Old>& old) {
    std::vector<New> converted;
    converted.reserve(old.size());
    for (Old& item : old) converted.push_back(Convert(item));
    return converted;
  }

  static ThreadState Convert(ThreadState1& old) {
    return {old.ranks, old.state, old.call, ResourceIn(old)};
  }

  StackGroup Convert(StackGroup1& old) {
    StackGroup group = std::move(static_cast<StackGroup&>(old));
    group.states = Convert<ThreadState>(old.states);
    return group;
  }

  RankCloseUp Convert(StacksAnswer1& old) {
    return {Convert<StackGroup>(old.groups), Convert<StackGroup>(old.others)};
  }

  ProcessGroup Convert(ProcessGroup1& old) {
    ProcessGroup group = std::move(static_cast<ProcessGroup&>(old));
    if (!old.member_runs.empty()) group.members = expander_.Expand(old.member_runs);
    return group;
  }

  RankCollectives Convert(RankCollectives1& old) {
    RankCollectives records = std::move(static_cast<RankCollectives&>(old));
    records.groups = Convert<ProcessGroup>(old.groups);
    if (!old.making.empty()) records.setup = {.call = Setup::kNewGroup, .needs = old.making};
    return records;
  }

  Look Convert(Look1& old) {
    Look look = std::move(static_cast<Look&>(old));
    look.stacks = Convert<StackGroup>(old.stacks);
    look.collectives = Convert<RankCollectives>(old.collectives);
    for (const auto& [ranks, reason] : old.unanswered)
      look.unanswered.push_back({ranks, Reason::Other(reason)});
    for (const auto& [rank, placed] : old.directory) {
      ProcessInfo info = static_cast<const ProcessInfo&>(placed.info);
      info.memberships = {{rank, placed.info.world_size}};
      if (const auto& ending = placed.info.ending) {
        info.ending = static_cast<const Ending&>(*ending);
        info.ending->exceptions = ExceptionsIn(ending->exception);
        if (!ending->traceback.empty()) look.tracebacks.push_back({{rank}, ending->traceback});
      }
      look.directory[rank] = {std::move(info), placed.host, placed.heard_ms_ago, placed.clock};
    }
    return look;
  }

  RunExpander expander_;
};

}  // namespace

Snapshot ReadFormat1(std::string_view bytes) {
  Snapshot1 old;
  SetsAsBounds sets;
  wire::Unpack(bytes, [&](const msgpack::object& in) { wire::Read(in, old, sets); });
  Snapshot snapshot = Migration().Convert(old);
  Validate(snapshot);
  return snapshot;
}

}  // namespace hangscope
