#include "rank_agent/agent/collectives/live_dump.h"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "rank_agent/ipc/rows.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;
using torch_layout::Entry;
using torch_layout::kDtypes;
using torch_layout::PythonFrame;
using torch_layout::SmallVector;
using torch_layout::Status;
using torch_layout::String;
using torch_layout::Vector;

// Entries point to thousands of small blocks, of which a page holds many.
class Heap {
 public:
  explicit Heap(const ProcessMemory& memory) : memory_(memory) {}

  // Valid as long as this is.
  std::string_view Bytes(uint64_t address, uint64_t size) {
    constexpr uint64_t kPageBytes = 4096;
    constexpr uint64_t kMostBytes = 16 << 20;
    if (size > kMostBytes) throw TornRead();
    if (size == 0) return {};
    const uint64_t offset = address % kPageBytes;
    const uint64_t length = (offset + size + kPageBytes - 1) / kPageBytes * kPageBytes;
    std::string& pages = pages_[{address - offset, length}];
    if (pages.empty()) pages = memory_.Read(address - offset, length);
    return std::string_view(pages).substr(offset, size);
  }

  template <typename T>
  std::vector<T> Array(uint64_t address, uint64_t count) {
    std::string_view bytes = Bytes(address, count * sizeof(T));
    return probe::TakeRows<T>(bytes);
  }
  template <typename T>
  std::vector<T> Items(const Vector& vector) {
    return Array<T>(vector.begin, (vector.end - vector.begin) / sizeof(T));
  }
  template <size_t kLocal>
  std::vector<int64_t> Items(const SmallVector<kLocal>& vector) {
    if (vector.capacity > kLocal) return Array<int64_t>(vector.data, vector.size);
    return {vector.local.begin(), vector.local.begin() + vector.size};
  }
  std::string_view Text(const String& text) { return Bytes(text.data, text.size); }

 private:
  const ProcessMemory& memory_;
  std::map<std::pair<uint64_t, uint64_t>, std::string> pages_;
};

// One attempt, which throws TornRead if the rank has outrun it.
class DumpBuilder {
 public:
  DumpBuilder(const TorchRecorder& recorder, ProbeNotes notes, PythonReader* python)
      : recorder_(recorder), notes_(std::move(notes)), python_(python), heap_(recorder.memory) {}

  void Add(const TorchRecorder::Ring& ring, RankCollectives& into) {
    statuses_ = recorder_.Statuses();
    // The newest first, since whatever is torn or overwritten is among the oldest.
    std::vector<std::pair<size_t, Value>> read;
    size_t oldest = ring.Size();
    for (std::map<int64_t, int64_t> next_call_ns; oldest > 0; --oldest) {
      try {
        const std::optional<Entry> entry = ring.At(oldest - 1);
        if (!entry) break;
        int64_t& next_ns = next_call_ns.try_emplace(entry->thread_id, INT64_MAX).first->second;
        if (WasLaunched(*entry, std::exchange(next_ns, entry->created_ns)))
          read.emplace_back(oldest - 1, EntryValue(*entry));
      } catch (const TornRead&) {
        break;
      }
    }
    const size_t overwritten = recorder_.Overwritten(ring);
    if (oldest > overwritten || (overwritten > 0 && overwritten == ring.Size())) throw TornRead();
    std::vector<Value> entries;
    for (auto entry = read.rbegin(); entry != read.rend(); ++entry) {
      if (entry->first >= overwritten) entries.push_back(entry->second);
    }
    // Those that follow count on from the first.
    const auto first_id = static_cast<int64_t>(ring.IdOf(overwritten));
    if (!entries.empty())
      data_.Append(entries[0], std::array{Value::Text("record_id"), Value::Integer(first_id)});
    into.wrapped |= first_id > 0;
    const Value dump = Dict({{"version", Value::Text("")},
                             {"entries", List(entries)},
                             {"pg_config", Config()},
                             {"pg_status", Counters()}});
    const size_t first = into.records.size();
    AddRecorderDump(data_, dump, notes_.groups, into);
    // Members may capture different graphs, so captured collectives must not count.
    for (CollectiveRecord& record : std::span(into.records).subspan(first)) {
      const ProcessGroup& group = into.groups[record.group];
      if (group.backend == "nccl" && !into.calls[record.call].p2p)
        record.sequence -= notes_.Captured(group.name, record.entered_ns);
    }
  }

 private:
  Value List(std::span<const Value> items, Value::Kind kind = Value::Kind::kList) {
    const Value list = data_.NewContainer(kind);
    data_.Append(list, items);
    return list;
  }

  Value Dict(std::initializer_list<std::pair<std::string_view, Value>> fields) {
    std::vector<Value> items;
    for (const auto& [key, value] : fields) items.insert(items.end(), {Value::Text(key), value});
    return List(items, Value::Kind::kDict);
  }

  Value Numbers(std::span<const int64_t> numbers) {
    std::vector<Value> items(numbers.size());
    std::ranges::transform(numbers, items.begin(), Value::Integer);
    return List(items);
  }

  // Takes each tensor's from the front of `sizes`.
  Value Shapes(const SmallVector<4>& dims, std::span<const int64_t>& sizes) {
    std::vector<Value> shapes;
    for (const uint64_t count : heap_.Items(dims)) {
      if (count > sizes.size()) throw TornRead();
      shapes.push_back(Numbers(sizes.first(count)));
      sizes = sizes.subspan(count);
    }
    return List(shapes);
  }

  Value Dtypes(const Vector& codes) {
    static const std::vector<std::string_view> kNames = Split(kDtypes, ' ');
    std::vector<Value> names;
    for (const uint8_t code : heap_.Items<uint8_t>(codes))
      names.push_back(Value::Text(code < kNames.size() ? kNames[code] : "Unknown"));
    return List(names);
  }

  // Only Python's, which hold their code objects alive.
  Value Frames(uint64_t traceback) {
    if (python_ == nullptr || traceback == 0) return {};
    std::vector<Value> frames;
    const Vector list = heap_.Array<torch_layout::Traceback>(traceback, 1)[0].python_frames;
    for (const auto [code, byte] : heap_.Items<PythonFrame>(list)) {
      auto& [frame, value] = frames_[{code, byte}];
      if (!value.IsContainer()) {
        frame = python_->FrameAt(code, byte / 2);
        value = Dict({{"name", Value::Text(frame.function)},
                      {"filename", Value::Text(frame.file)},
                      {"line", Value::Integer(frame.line)}});
      }
      frames.push_back(value);
    }
    return List(frames);
  }

  bool WasLaunched(const Entry& entry, int64_t next_call_ns) {
    const std::string_view name = heap_.Text(entry.profiling_name);
    if (entry.retired != 0 || !name.starts_with("nccl")) return true;
    if (name.starts_with("nccl:") && notes_.Capturing(entry.created_ns)) return false;
    // Where nothing is ever retired, the exception may as well be that of a later call.
    const auto group = notes_.groups.find(heap_.Text(entry.group.name));
    return (group != notes_.groups.end() && group->second.blocking_wait) ||
           !notes_.Raised(entry.thread_id, entry.created_ns, next_call_ns);
  }

  // With timing on, PyTorch's watchdog notes a start in the group's status, and not in the entry.
  std::string_view StateOf(const Entry& entry) const {
    if (entry.completed_ns.engaged != 0) return "completed";
    const auto status = statuses_.find(entry.pg_id);
    const int64_t sequence = entry.is_p2p != 0 ? entry.p2p_seq_id : entry.collective_seq_id;
    return entry.start_event != 0 && status != statuses_.end() && status->second.started == sequence
               ? "started"
               : "scheduled";
  }

  Value EntryValue(const Entry& entry) {
    const std::string_view group = heap_.Text(entry.group.name);
    if (!group.empty() && !notes_.groups.contains(group)) unnoted_groups_.insert(group);
    const std::vector<int64_t> all_sizes = heap_.Items(entry.sizes);
    std::span<const int64_t> sizes = all_sizes;
    const auto text = Value::Text;
    const auto number = Value::Integer;
    return Dict(
        {{"pg_id", number(static_cast<int64_t>(entry.pg_id))},
         {"process_group",
          List(std::array{text(group), text(heap_.Text(entry.group.description))})},
         {"collective_seq_id", number(entry.collective_seq_id)},
         {"p2p_seq_id", number(entry.p2p_seq_id)},
         {"op_id", number(entry.op_id)},
         {"profiling_name", text(heap_.Text(entry.profiling_name))},
         {"is_p2p", number(entry.is_p2p)},
         {"input_sizes", Shapes(entry.input_dims, sizes)},
         {"input_dtypes", Dtypes(entry.input_dtypes)},
         {"output_sizes", Shapes(entry.output_dims, sizes)},
         {"output_dtypes", Dtypes(entry.output_dtypes)},
         {"state", text(StateOf(entry))},
         {"retired", number(entry.retired)},
         {"time_created_ns", number(entry.created_ns)},
         {"time_discovered_completed_ns",
          number(entry.completed_ns.engaged != 0 ? entry.completed_ns.value : 0)},
         {"duration_ms", Value::Real(entry.duration_ms.engaged != 0 ? entry.duration_ms.value : 0)},
         {"thread_id", number(entry.thread_id)},
         {"frames", Frames(entry.traceback)}});
  }

  // A list of members grows with the world, so it is read only for a group made without Python.
  Value Config() {
    std::vector<Value> items;
    for (const std::string_view group : unnoted_groups_) {
      const Value config = Dict({{"ranks", Numbers(recorder_.Members(group))}});
      items.insert(items.end(), {Value::Text(group), config});
    }
    return List(items, Value::Kind::kDict);
  }

  Value Counters() {
    std::vector<Value> items;
    for (const auto& [id, status] : statuses_) {
      const Value counters =
          Dict({{"last_enqueued_collective", Value::Integer(status.enqueued)},
                {"last_completed_collective", Value::Integer(status.completed)}});
      items.insert(items.end(), {Value::Integer(static_cast<int64_t>(id)), counters});
    }
    return List(items, Value::Kind::kDict);
  }

  const TorchRecorder& recorder_;
  const ProbeNotes notes_;
  PythonReader* const python_;
  Heap heap_;
  PlainData data_;
  std::map<uint64_t, Status> statuses_;
  std::set<std::string_view> unnoted_groups_;
  std::map<std::pair<uint64_t, int32_t>, std::pair<Frame, Value>> frames_;
};

}  // namespace

void AddLiveDump(const TorchRecorder& recorder, const std::function<ProbeNotes()>& read_notes,
                 PythonReader* python, Instant deadline, RankCollectives& into) {
  while (true) {
    try {
      // Notes older than the ring would lack its newest captures and groups, and each such group
      // costs a search that the next new one tears.
      const TorchRecorder::Ring ring = recorder.ReadRing();
      return DumpBuilder(recorder, read_notes(), python).Add(ring, into);
    } catch (const TornRead&) {
      if (Clock::now() >= deadline) throw Error("its flight recorder kept changing as it was read");
      std::this_thread::sleep_for(2ms);
    }
  }
}

}  // namespace hangscope
