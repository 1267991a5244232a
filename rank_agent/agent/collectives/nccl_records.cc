#include "rank_agent/agent/collectives/nccl_records.h"

#include <algorithm>
#include <map>

#include "rank_agent/agent/processes/shared_memory.h"
#include "rank_agent/ipc/nccl_ring.h"
#include "schemas/base/clock.h"
#include "schemas/base/error.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {
namespace {

using nccl::Operation;
using nccl::Ring;
using nccl::TextOf;

// Far longer than a launch takes, or than the channels of one kernel are apart.
constexpr int64_t kSettledNs = 1'000'000'000;

// "AllReduce" as "all_reduce".
std::string NameOf(const Operation& operation) {
  std::string name;
  for (const unsigned char letter : TextOf(operation.function)) {
    if (std::isupper(letter) != 0 && !name.empty()) name += '_';
    name += static_cast<char>(std::tolower(letter));
  }
  return name;
}

Call CallOf(const Operation& operation, uint64_t members) {
  Call call{NameOf(operation)};
  call.p2p = call.operation == "send" || call.operation == "recv";
  nccl::Datatype type = nccl::DatatypeOf(TextOf(operation.datatype));
  uint64_t count = operation.count;
  // NCCL turns these into bytes between the call and the launch.
  if (call.operation == "all_gather" || call.operation == "broadcast") {
    count *= type.width;
    type.name = "Byte";
  }
  const auto tensor = [&](bool of_all) {
    return TensorShape{std::string(type.name),
                       {static_cast<int64_t>(of_all ? members * count : count)}};
  };
  call.inputs = {tensor(call.operation == "reduce_scatter")};
  call.outputs = {tensor(call.operation == "all_gather")};
  if (call.p2p) call.peer = operation.root_or_peer;
  if (call.operation == "broadcast" || call.operation == "reduce")
    call.root = operation.root_or_peer;
  if (!TextOf(operation.algorithm).empty())
    call.algorithm = fmt::format("{}/{}", TextOf(operation.algorithm), TextOf(operation.protocol));
  return call;
}

class RingReader {
 public:
  explicit RingReader(const Ring& ring) : ring_(ring) {}

  RankCollectives Run() && {
    // Tickets first, so that each operation's communicator is in the table by now.
    const uint64_t newest = ring_.operation_ticket;
    for (const nccl::CommunicatorSlot& slot : ring_.communicators) AddMember(slot);
    result_.wrapped = newest > Ring::kOperations;
    for (uint64_t age = 0; age < std::min<uint64_t>(newest, Ring::kOperations); ++age)
      AddOperation(newest - age);
    for (auto& [ticket, member] : members_) AddLostCollective(member, newest);
    for (const nccl::ApiCallSlot& slot : ring_.api_calls) AddBlockedCall(slot);
    for (const auto& [key, channel] : channels_) result_.channels.push_back(channel);
    std::ranges::reverse(result_.records);
    std::ranges::stable_sort(result_.records, {}, &CollectiveRecord::entered_ns);
    return std::move(result_);
  }

 private:
  struct Member {
    const nccl::CommunicatorSlot* slot;
    uint32_t group;
    nccl::CommunicatorSlot::Reports reports;
    int64_t last_sequence = 0;
    uint64_t last_launch_begun = 0;
  };

  void AddMember(const nccl::CommunicatorSlot& slot) {
    const uint64_t ticket = slot.communicator.Ticket();
    const auto communicator = slot.communicator.Read(ticket);
    if (!communicator) return;
    const std::string_view name = TextOf(communicator->name);
    const uint32_t group = GroupIndex({.name = fmt::format("{:016x}", communicator->id),
                                       .backend = "nccl",
                                       .description = std::string(name == "undefined" ? "" : name),
                                       .size = std::max(communicator->size, 1)},
                                      result_);
    result_.groups[group].positions.push_back(communicator->position);
    const auto reports = slot.reports.load();
    result_.groups[group].unconfirmed |= reports != nccl::CommunicatorSlot::kExact;
    result_.groups[group].misnumbered |= slot.misnumbered != 0;
    members_[ticket] = {&slot, group, reports};
  }

  Member* MemberOf(const Operation& operation) {
    const auto found = members_.find(operation.communicator);
    return found == members_.end() ? nullptr : &found->second;
  }

  CollectiveRecord& Add(const Operation& operation, Member& member, const Call& call) {
    if (!call.p2p) member.last_sequence = std::max(member.last_sequence, operation.sequence);
    const auto [index, added] = call_indices_.try_emplace(call, result_.calls.size());
    if (added) result_.calls.push_back(call);
    return result_.records.emplace_back(CollectiveRecord{.group = member.group,
                                                         .call = index->second,
                                                         .sequence = operation.sequence,
                                                         .entered_ns = operation.entered_ns,
                                                         .thread = ThreadMark(operation.thread)});
  }

  Call CallIn(const Member& member, const Operation& operation) const {
    return CallOf(operation, result_.groups[member.group].size);
  }

  // The newest first.
  void AddOperation(uint64_t ticket) {
    const nccl::OperationSlot& slot = ring_.operations[ticket % Ring::kOperations];
    const nccl::ChannelCounts counts = slot.counts;
    const int64_t begun_ns = slot.begun_ns;
    const int64_t ended_ns = slot.ended_ns;
    const uint64_t gpu_ns = slot.last_gpu_ns - slot.first_gpu_ns;
    const auto operation = slot.operation.Read(ticket);
    Member* member = operation ? MemberOf(*operation) : nullptr;
    if (member == nullptr) return;
    const Call call = CallIn(*member, *operation);
    CollectiveRecord& record = Add(*operation, *member, call);

    const bool begun = counts.ticket == static_cast<uint32_t>(ticket) && counts.begun > 0;
    // A transfer's channels with nothing to carry never report, and CollNet does not count its own.
    const bool quiet = (call.p2p || operation->channels == 0) && now_ns_ - ended_ns > kSettledNs;
    const bool all_reported = operation->channels > 0 && counts.ended >= operation->channels;
    if (begun && counts.ended == counts.begun && (all_reported || quiet)) {
      record.progress = Progress::kFinished;
      record.finished_ns = std::max(ended_ns, record.entered_ns + 1);
      // The host may have noticed both ends late, and only the GPU knows the time between them.
      record.started_ns = record.finished_ns - static_cast<int64_t>(std::min<uint64_t>(
                                                   gpu_ns, record.finished_ns - record.entered_ns));
    } else if (operation->launch < member->last_launch_begun) {
      record.progress = Progress::kFinished;  // A communicator runs one kernel at a time.
    } else if (member->reports == nccl::CommunicatorSlot::kNone ||
               member->slot->state == nccl::CommunicatorSlot::kClosed) {
      PresumeFinished(record);  // An abort closes it too.
    } else if (begun) {
      record.progress = Progress::kStarted;
      record.started_ns = std::max(begun_ns, record.entered_ns);
    }
    if (member->reports != nccl::CommunicatorSlot::kExact)
      record.started_ns = record.finished_ns = 0;
    EndIfClosed(*member, record);
    if (begun) member->last_launch_begun = std::max(member->last_launch_begun, operation->launch);
    if (call.p2p && record.Finished()) CountTransfer(record, call);
  }

  void PresumeFinished(CollectiveRecord& record) {
    record.progress = Progress::kFinished;
    result_.groups[record.group].unconfirmed = true;
  }

  // With an end, it is over for this rank, whether or not its peers ever entered it.
  static void EndIfClosed(const Member& member, CollectiveRecord& record) {
    if (member.slot->state == nccl::CommunicatorSlot::kClosed && record.finished_ns == 0)
      record.finished_ns = record.entered_ns + 1;
  }

  void CountTransfer(const CollectiveRecord& record, const Call& call) {
    if (result_.groups[record.group].positions.size() > 1) return;
    Channel& channel =
        channels_.try_emplace({record.group, call.peer}, Channel{record.group, call.peer})
            .first->second;
    int64_t& total = call.operation == "send" ? channel.sent : channel.received;
    total = std::max(total, record.sequence);
  }

  void AddLostCollective(Member& member, uint64_t newest) {
    const uint64_t ticket = member.slot->last_collective.Ticket();
    const auto last = member.slot->last_collective.Read(ticket);
    if (!last || member.last_sequence > 0 || ticket > newest || MemberOf(*last) != &member) return;
    CollectiveRecord& record = Add(*last, member, CallIn(member, *last));
    PresumeFinished(record);
    EndIfClosed(member, record);
  }

  // NCCL connects to the peers that a call needs before it launches anything.
  void AddBlockedCall(const nccl::ApiCallSlot& slot) {
    const uint64_t ticket = slot.first.Ticket();
    const int64_t since_ns = slot.blocking_since_ns;
    if (since_ns == 0 || now_ns_ - since_ns < kSettledNs || slot.launched > 0) return;
    const bool alone = slot.calls == 1;
    auto first = slot.first.Read(ticket);
    Member* member = first ? MemberOf(*first) : nullptr;
    if (member == nullptr || member->slot->state == nccl::CommunicatorSlot::kClosed) return;
    // NCCL reorders a group's calls, and names no peer before the launch. Other functions may be
    // launched as transfers or with no report, and so take no number.
    constexpr std::string_view kNumbered[] = {"AllReduce", "AllGather", "ReduceScatter", "Reduce"};
    if (!alone || std::ranges::count(kNumbered, TextOf(first->function)) == 0) {
      Add(*first, *member, {.operation = "connect", .p2p = true});
      return;
    }
    first->sequence = member->last_sequence + 1;
    Add(*first, *member, CallIn(*member, *first));
  }

  const Ring& ring_;
  const int64_t now_ns_ = WallNs();
  RankCollectives result_;
  std::map<uint64_t, Member> members_;
  std::map<Call, uint32_t> call_indices_;
  std::map<std::pair<uint32_t, int32_t>, Channel> channels_;
};

}  // namespace

NcclRecords::NcclRecords(pid_t pid, int descriptor) {
  const std::string path = fmt::format("/proc/{}/fd/{}", pid, descriptor);
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file) throw Error("its NCCL plugin's records cannot be opened ({})", ErrnoText());
  ring_ = MapSealed<Ring>(file.Get());
  if (!ring_) throw Error("it has closed its NCCL plugin's records");
}

uint64_t NcclRecords::Progress() const {
  return ring_->operation_ticket + ring_->kernels_ended;
}

RankCollectives NcclRecords::Read() const {
  return RingReader(*ring_).Run();
}

}  // namespace hangscope
