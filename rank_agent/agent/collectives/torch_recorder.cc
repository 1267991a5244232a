#include "rank_agent/agent/collectives/torch_recorder.h"

#include <algorithm>

#include "rank_agent/inspect/native/module.h"
#include "rank_agent/ipc/rows.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

using namespace torch_layout;

constexpr uint64_t kMostRingBytes = 256 << 20;
constexpr size_t kMostGroups = 1 << 14;

// The static variable of FlightRecorder<Event>::get(), which no library exports.
uint64_t FindPointer(pid_t pid, const std::string& backend) {
  const bool cuda = backend == "nccl";
  const std::string library = cuda ? "libtorch_cuda.so" : "libtorch_cpu.so";
  const std::string event = cuda ? "9CUDAEvent" : "5Event";
  const ProcessView process(pid);
  for (const Mapping& mapping : process.Mappings()) {
    if (!mapping.executable || !BaseName(mapping.path).starts_with(library)) continue;
    const auto module = Module::At(process, mapping);
    const auto address =
        module ? module->Variable("_ZZN4c10d14FlightRecorder", event + "EE3getEvE8instance")
               : std::nullopt;
    if (address) return *address + module->Bias(mapping);
  }
  throw UnknownRecorder("no {} of its PyTorch has the flight recorder's symbol", library);
}

bool IsWhole(const Entry& entry, uint64_t address) {
  return entry.input_dims.LiesAt(address + offsetof(Entry, input_dims)) &&
         entry.output_dims.LiesAt(address + offsetof(Entry, output_dims)) &&
         entry.sizes.LiesAt(address + offsetof(Entry, sizes)) && entry.retired <= 1;
}

uint64_t BytesOf(const Vector& vector) {
  return vector.end - vector.begin;
}

}  // namespace

std::optional<Entry> TorchRecorder::Ring::At(size_t number) const {
  const size_t offset = number * layout.SlotBytes();
  const uint64_t place = (first_offset + offset) % BytesOf(head.entries) + layout.entry;
  uint64_t id = 0;
  Entry entry;
  std::memcpy(&id, &slots[offset], sizeof(id));
  std::memcpy(&entry, &slots[offset + layout.entry], sizeof(entry));
  if (id != IdOf(number) || !IsWhole(entry, head.entries.begin + place)) return std::nullopt;
  return entry;
}

TorchRecorder::TorchRecorder(pid_t pid, const std::string& backend, uint64_t address)
    : memory(pid), address_(address), pointer_(address == 0 ? FindPointer(pid, backend) : 0) {}

uint64_t TorchRecorder::Address() const {
  return address_ != 0 ? address_ : memory.Word(pointer_);
}

Recorder TorchRecorder::Head() const {
  const uint64_t address = Address();
  return address == 0 ? Recorder{} : memory.Object<Recorder>(address);
}

// Null until there is an entry to tell by.
const Layout* TorchRecorder::LayoutOf(const Recorder& head) const {
  if (layout_ != nullptr || head.entries.end == 0) return layout_;
  for (const Layout& layout : kLayouts) {
    if (BytesOf(head.entries) % layout.SlotBytes() != 0) continue;
    const uint64_t last = head.entries.end - sizeof(Entry);
    const Entry entry = memory.Object<Entry>(last);
    const uint64_t header = Address() + sizeof(Recorder) + layout.maps + offsetof(Map, header);
    const uint64_t root = memory.Word(header + offsetof(TreeNode, parent));
    try {
      if (IsWhole(entry, last) && memory.Word(root + offsetof(TreeNode, parent)) == header)
        return layout_ = &layout;
    } catch (const TornRead&) {
      // In this layout's place lies no map.
    }
  }
  if (const Recorder now = Head(); head.locked != 0 || now.locked != 0 || now.count != head.count)
    throw TornRead();
  throw UnknownRecorder("its PyTorch's flight recorder is of a kind that we cannot read");
}

template <typename Node>
std::vector<Node> TorchRecorder::Nodes(size_t map_index) const {
  const Layout* layout = LayoutOf(Head());
  if (layout == nullptr) return {};
  const uint64_t address = Address() + sizeof(Recorder) + layout->maps + map_index * sizeof(Map);
  const Map map = memory.Object<Map>(address);
  std::vector<Node> nodes;
  for (std::vector<uint64_t> left = {map.header.parent};
       !left.empty() && nodes.size() < kMostGroups;) {
    const uint64_t next = left.back();
    left.pop_back();
    if (next == 0) continue;
    const Node& node = nodes.emplace_back(memory.Object<Node>(next));
    left.insert(left.end(), {node.links.left, node.links.right});
  }
  if (nodes.size() != std::min<uint64_t>(map.size, kMostGroups)) throw TornRead();
  return nodes;
}

std::map<uint64_t, Status> TorchRecorder::Statuses() const {
  std::map<uint64_t, Status> statuses;
  for (const StatusNode& node : Nodes<StatusNode>(0))
    statuses[node.pg_id] = memory.Object<Status>(node.status);
  return statuses;
}

std::vector<int64_t> TorchRecorder::Members(std::string_view group) const {
  for (const RanksNode& node : Nodes<RanksNode>(1)) {
    const String& name = node.group.name;
    if (name.size != group.size() || memory.Read(name.data, name.size) != group) continue;
    if (BytesOf(node.ranks) > kMostRingBytes) throw TornRead();
    const std::string bytes = memory.Read(node.ranks.begin, BytesOf(node.ranks));
    std::string_view rest = bytes;
    return probe::TakeRows<int64_t>(rest);
  }
  return {};
}

uint64_t TorchRecorder::Progress() const {
  uint64_t progress = Head().count;
  for (const auto& [id, status] : Statuses())
    progress = 1'000'003 * progress + static_cast<uint64_t>(status.completed);
  return progress;
}

TorchRecorder::Ring TorchRecorder::ReadNewest(const Recorder& head, uint64_t most) const {
  const Layout* layout = LayoutOf(head);
  if (layout == nullptr) return {head, kLayouts[0]};
  if (head.entries.end < head.entries.begin) throw TornRead();
  const uint64_t bytes = layout->SlotBytes();
  const uint64_t slots = BytesOf(head.entries) / bytes;
  const uint64_t count = std::min({head.count, slots, most});
  if (count == 0) return {head, *layout};
  if (count * bytes > kMostRingBytes)
    throw Error("its flight recorder holds over {} MiB", kMostRingBytes >> 20);
  const uint64_t first = (head.next % slots + slots - count) % slots;
  const uint64_t before_wrap = std::min(count, slots - first);
  std::string copy = memory.Read(head.entries.begin + first * bytes, before_wrap * bytes);
  copy += memory.Read(head.entries.begin, (count - before_wrap) * bytes);
  return {head, *layout, std::move(copy), first * bytes};
}

std::vector<Entry> TorchRecorder::EntriesFrom(uint64_t& next) const {
  constexpr uint64_t kMostAtOnce = 4096;
  const Recorder head = Head();
  // A count that has fallen was reset.
  const Ring ring =
      ReadNewest(head, std::min(head.count - (head.count < next ? 0 : next), kMostAtOnce));
  std::vector<Entry> entries;
  for (size_t number = 0; number < ring.Size(); ++number) {
    if (const auto entry = ring.At(number)) {
      entries.push_back(*entry);
    } else {
      entries.clear();
    }
  }
  if (!entries.empty()) next = head.count;
  return entries;
}

bool TorchRecorder::LastIsPending() const {
  uint64_t last = std::max<uint64_t>(Head().count, 1) - 1;
  const std::vector<Entry> entries = EntriesFrom(last);
  return !entries.empty() && entries.back().retired == 0;
}

size_t TorchRecorder::Overwritten(const Ring& ring) const {
  if (ring.Size() == 0) return 0;
  const Recorder now = Head();
  const bool locked = now.locked != 0;
  // A ring that is still filling moves to a larger block now and then.
  const bool moving = locked && now.entries.end == now.entries.limit &&
                      BytesOf(now.entries) / ring.layout.SlotBytes() < now.capacity;
  if (moving || now.entries.begin != ring.head.entries.begin || now.count < ring.head.count)
    return ring.Size();
  const uint64_t written = now.count + (locked ? 1 : 0) - ring.IdOf(0);
  return std::min<uint64_t>(written - std::min(written, now.capacity), ring.Size());
}

}  // namespace hangscope
