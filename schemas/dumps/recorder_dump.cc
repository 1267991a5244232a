#include "schemas/dumps/recorder_dump.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "schemas/base/error.h"
#include "schemas/dumps/entry_progress.h"
#include "schemas/dumps/recorder_config.h"
#include "schemas/dumps/recorder_entries.h"

namespace hangscope {
namespace {

// In torch 2.2 a dump is the bare list.
std::span<const Value> EntriesOf(const PlainData& data, Value dump) {
  return data.Items(dump.kind == Value::Kind::kList ? dump : data.Find(dump, "entries"));
}

// Gloo's own recorder never moves `state` on, and only retires.
Progress ProgressOf(const RecorderEntry& entry) {
  const std::string_view state = entry.state.AsText();
  if (entry.retired.AsInteger() != 0 || state == "completed") return Progress::kFinished;
  return state == "started" ? Progress::kStarted : Progress::kEntered;
}

int64_t DurationNs(const RecorderEntry& entry) {
  const double ms = entry.duration_ms.AsReal().value_or(0);
  return ms > 0 && ms < 1e12 ? static_cast<int64_t>(ms * 1e6) : 0;
}

class DumpReader {
 public:
  DumpReader(const PlainData& data, Value dump, const KnownGroups& known, RankCollectives& into)
      : data_(data), dump_(dump), known_(known), into_(into), entries_(data) {}

  void Run() {
    const auto entries = EntriesOf(data_, dump_);
    const std::vector<GroupCounter> counters = ReadCounters(data_, dump_);
    // A dump of only the active entries has gaps, or nothing at all.
    incomplete_ = entries.empty() && std::ranges::any_of(counters, [](const GroupCounter& counter) {
                    return counter.enqueued > 0;
                  });
    into_.records.reserve(into_.records.size() + entries.size());
    int64_t expected_id = 0;
    for (const Value& value : entries) {
      const RecorderEntry entry = entries_.Read(value);
      const int64_t id = entry.record_id.AsInteger(expected_id);
      if (id != expected_id) {
        incomplete_ = true;
        OnGap();
      }
      expected_id = id < INT64_MAX ? id + 1 : 0;
      Add(entry, incomplete_ && &value == entries.data());
    }
    into_.wrapped |= incomplete_;
    if (!incomplete_) {
      for (const auto& [key, channel] : channels_) into_.channels.push_back(channel);
    }
    std::map<uint32_t, GroupLaunches> launches;
    for (auto& [key, group] : groups_) {
      group.launches.known = &group.facts;
      launches[group.index] = std::move(group.launches);
    }
    SettleProgress(launches, counters, incomplete_ && !has_completed_, into_);
    if (cut_batch_) into_.records.erase(into_.records.begin() + *cut_batch_);
    // Each backend numbers its groups for itself, so only the first one's counters are kept.
    if (first_group_ == 0) {
      into_.counters = counters;
    } else {
      for (ProcessGroup& group : std::span(into_.groups).subspan(first_group_)) group.local_id = -1;
    }
  }

 private:
  using Numbers = std::pair<int64_t, int64_t>;  // of collectives, and of sends and recvs

  struct Group {
    uint32_t index = 0;
    KnownGroup facts;
    std::optional<Numbers> last_numbers;
    int64_t last_op_id = 0;
    // The latest records that share their numbers: perhaps a coalesced batch.
    std::vector<size_t> batch;
    GroupLaunches launches;
  };
  struct Target {
    Group* group;
    uint32_t call;
  };

  // An entry is `after_loss` if the ring has overwritten the one before it.
  void Add(const RecorderEntry& entry, bool after_loss) {
    const auto [group, call_index] = Intern(entry);
    const Call& call = into_.calls[call_index];
    const int64_t old_style = entry.seq_id.AsInteger();
    const Numbers numbers(entry.collective_seq_id.AsInteger(old_style),
                          entry.p2p_seq_id.AsInteger(call.p2p ? old_style : 0));
    const CollectiveRecord record{group->index,
                                  call_index,
                                  call.p2p ? numbers.second : numbers.first,
                                  entry.time_created_ns.AsInteger(),
                                  ProgressOf(entry),
                                  entries_.Site(entry.frames, into_.sites),
                                  entry.time_discovered_completed_ns.AsInteger(),
                                  0,
                                  DurationNs(entry),
                                  ThreadMark(entry.thread_id.AsInteger())};
    if (record.entered_ns < group->facts.remade_ns) return;
    const std::optional<Numbers> before = group->last_numbers;
    NoteNumbering(*group, call, numbers, entry.op_id.AsInteger());
    last_group_ = group;
    has_completed_ |= record.Finished();
    const bool retired = entry.retired.AsInteger() != 0;

    if (call.operation.ends_with("coalesced")) {
      if (!group->batch.empty()) return CloseBatch(*group, record, retired);
      // Its members are lost. One of transfers repeats the number of the group's last collective,
      // so it is a collective itself only if that number is known to be new.
      const bool is_new = follows_without_gap_ && (before || !incomplete_) &&
                          numbers.first > before.value_or(Numbers()).first;
      if (call.inputs.empty() && call.outputs.empty() && !is_new) return;
    }
    // The first collective of a batch stands for it, so no later cut can put another in its place.
    if (!call.p2p && !group->batch.empty() && !IsTransfer(group->batch.front())) return;
    if (group->batch.empty()) {
      group->launches.number_before_last =
          group->launches.count++ > 0 ? group->launches.last.number : -1;
      group->launches.last.records.clear();
    }
    group->launches.last.records.push_back(into_.records.size());
    group->launches.last.number = record.sequence;
    group->launches.last.retired = retired;
    if (after_loss) after_loss_ = into_.records.size();
    group->batch.push_back(into_.records.size());
    into_.records.push_back(record);
    if (call.p2p) {
      Channel& channel =
          channels_.try_emplace({group->index, call.peer}, Channel{group->index, call.peer})
              .first->second;
      ++(call.operation == "send" ? channel.sent : channel.received);
    }
  }

  bool IsTransfer(size_t record) const { return into_.calls[into_.records[record].call].p2p; }

  // The members of a coalesced batch stay "scheduled" for ever; its closing entry has the state.
  void CloseBatch(Group& group, const CollectiveRecord& closer, bool retired) {
    if (group.batch.front() == after_loss_ && !IsTransfer(*after_loss_)) cut_batch_ = after_loss_;
    into_.records[group.batch.front()].duration_ns = closer.duration_ns;
    for (const size_t member : std::exchange(group.batch, {})) {
      into_.records[member].progress = closer.progress;
      into_.records[member].finished_ns = closer.finished_ns;
    }
    group.launches.last.retired = retired;
  }

  void NoteNumbering(Group& group, const Call& call, Numbers numbers, int64_t op_id) {
    ProcessGroup& described = into_.groups[group.index];
    if (group.last_numbers && follows_without_gap_) {
      const int64_t advance = numbers.first - group.last_numbers->first;
      if (call.p2p && advance > 0) described.misnumbered = true;
      // op_id counts the transfers that gloo's own recorder leaves out.
      if (described.backend == "gloo" && !call.p2p && op_id - group.last_op_id > advance) {
        into_.unrecorded_transfers = true;
      }
    }
    if (group.last_numbers != numbers) group.batch.clear();
    group.last_numbers = numbers;
    group.last_op_id = op_id;
  }

  // A batch whose closing entry was left out of the dump has finished.
  void OnGap() {
    if (last_group_ == nullptr) return;
    follows_without_gap_ = false;
    if (last_group_->batch.size() < 2) return;
    for (const size_t member : std::exchange(last_group_->batch, {})) {
      into_.records[member].progress = Progress::kFinished;
    }
  }

  Target Intern(const RecorderEntry& entry) {
    const std::string_view key = entries_.CallKey(entry);
    if (const auto found = targets_.find(key); found != targets_.end()) return found->second;

    const ProfilingName name(entry.profiling_name.AsText());
    Group& group = GroupOf(entry, name.backend);
    Call& call = into_.calls.emplace_back(entries_.ReadCall(entry));
    if (name.peer && *name.peer >= 0) {
      const GroupMembers& members = group.facts.members;
      call.peer = members.At(*name.peer).value_or(call.peer);
      if (members.Count() == 0 && into_.groups[group.index].name == kDefaultGroup &&
          *name.peer < kRankLimit) {
        call.peer = static_cast<Rank>(*name.peer);
      }
    }
    return targets_[keys_.emplace_back(key)] = {&group,
                                                static_cast<uint32_t>(into_.calls.size() - 1)};
  }

  Group& GroupOf(const RecorderEntry& entry, std::string_view backend) {
    const int64_t local_id = entry.pg_id.AsInteger(-1);
    const auto named = data_.Items(entry.process_group);
    std::string name(named.empty() ? "" : named[0].AsText());
    const auto [found, added] =
        groups_.try_emplace({named.empty() ? std::to_string(local_id) : name, backend});
    Group& group = found->second;
    if (!added) return group;

    if (named.empty()) {
      NumberedGroup numbered = FindNumberedGroup(data_, dump_, local_id);
      name = std::move(numbered.name);
      group.facts.members = GroupMembers(numbered.members);
    } else if (const auto known = known_.find(name); known != known_.end()) {
      group.facts = known->second;
    } else if (!name.empty()) {
      const Value config = data_.Find(data_.Find(dump_, "pg_config"), name);
      group.facts.members = GroupMembers(ReadRankList(data_, data_.Find(config, "ranks")));
    }
    const std::string_view description = named.size() > 1 ? named[1].AsText() : "";
    group.index = into_.groups.size();
    into_.groups.push_back({name, std::string(backend),
                            std::string(description == "undefined" ? "" : description),
                            group.facts.members.Set(), static_cast<int32_t>(local_id)});
    return group;
  }

  const PlainData& data_;
  const Value dump_;
  const KnownGroups& known_;
  RankCollectives& into_;
  const size_t first_group_ = into_.groups.size();
  EntryReader entries_;
  std::map<std::pair<std::string, std::string_view>, Group> groups_;
  std::deque<std::string> keys_;
  std::unordered_map<std::string_view, Target> targets_;
  std::map<std::pair<uint32_t, int32_t>, Channel> channels_;
  Group* last_group_ = nullptr;
  bool follows_without_gap_ = true;
  bool incomplete_ = false;
  bool has_completed_ = false;
  std::optional<size_t> after_loss_;  // the record of the first entry, if earlier ones are lost
  std::optional<size_t> cut_batch_;   // that record, if it may not be the first of its batch
};

}  // namespace

bool IsRecorderDump(const PlainData& data, Value dump) {
  const auto entries = EntriesOf(data, dump);
  if (!entries.empty()) return data.Find(entries[0], "profiling_name").kind == Value::Kind::kText;
  return data.Find(dump, "version").kind == Value::Kind::kText &&
         data.Find(dump, "pg_config").kind != Value::Kind::kNone;
}

void AddRecorderDump(const PlainData& data, Value dump, const KnownGroups& known,
                     RankCollectives& into) {
  if (!IsRecorderDump(data, dump)) throw Error("it is not a flight recorder dump");
  DumpReader(data, dump, known, into).Run();
}

}  // namespace hangscope
