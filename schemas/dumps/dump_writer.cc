#include "schemas/dumps/dump_writer.h"

#include <endian.h>
#include <fmt/core.h>

#include <bit>
#include <map>

#include "schemas/base/text.h"

namespace hangscope {
namespace {

// Protocol 2. Lists, tuples and dicts take their items from a callback.
class Pickler {
 public:
  void Put(bool value) { bytes_ += value ? '\x88' : '\x89'; }
  void Put(std::nullptr_t) { bytes_ += 'N'; }
  void Put(int64_t value) { Raw("\x8a\x08", value); }
  void Put(double value) { Raw("G", htobe64(std::bit_cast<uint64_t>(value))); }
  void Put(const char* text) { Put(std::string(text)); }
  void Put(const std::string& text) {
    const auto [entry, added] = memo_.try_emplace(text, memo_.size());
    if (!added) return Raw("j", entry->second);
    const std::string valid = Printable(text);  // Python refuses what is not UTF-8.
    Raw("X", static_cast<uint32_t>(valid.size()));
    bytes_ += valid;
    Raw("r", entry->second);
  }
  void Item(const char* key, const auto& value) {
    Put(key);
    Put(value);
  }

  void Tuple(const auto& fill) { Wrap("(", fill, 't'); }
  void Dict(const auto& fill) { Wrap("}(", fill, 'u'); }
  void List(const auto& items, const auto& put) {
    Wrap(
        "](",
        [&] {
          for (const auto& item : items) put(item);
        },
        'e');
  }

  std::string Finish() { return std::move(bytes_ += '.'); }

 private:
  void Raw(std::string_view opcode, auto number) {
    bytes_.append(opcode).append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  void Wrap(std::string_view open, const auto& fill, char close) {
    bytes_ += open;
    fill();
    bytes_ += close;
  }

  std::string bytes_ = "\x80\x02";
  std::map<std::string, uint32_t> memo_;
};

std::string RankList(const RankSet& members) {
  std::vector<std::string> ranks;
  for (const Rank rank : members.ToVector()) ranks.push_back(std::to_string(rank));
  return "[" + Join(ranks, ", ") + "]";
}

std::string NameOf(const Call& call, const ProcessGroup& group, Rank rank) {
  // torchfrtrace knows neither nccl2 nor nccl-lazy.
  std::string name =
      (group.backend.starts_with("nccl") ? "nccl" : group.backend) + ":" + call.operation;
  if (call.peer == kNoPeer) return name;
  const auto position = [&](Rank member) {
    return (group.members & RankSet::FirstN(member)).size();
  };
  return fmt::format("{} {}{}{}", name, position(rank), call.operation == "send" ? "->" : "<-",
                     position(call.peer));
}

void PutTensors(Pickler& out, const std::string& prefix, const std::vector<TensorShape>& tensors) {
  out.Put(prefix + "_sizes");
  out.List(tensors, [&](const TensorShape& tensor) {
    out.List(tensor.sizes, [&](int64_t size) { out.Put(size); });
  });
  out.Put(prefix + "_dtypes");
  out.List(tensors, [&](const TensorShape& tensor) { out.Put(tensor.dtype); });
}

void PutFrames(Pickler& out, const Stack& stack) {
  out.Put("frames");
  out.List(stack, [&](const Frame& frame) {
    out.Dict([&] {
      out.Item("name", frame.function);
      out.Item("filename", frame.file);
      out.Item("line", int64_t{frame.line});
    });
  });
}

}  // namespace

std::string WriteRecorderPickle(const RankCollectives& collectives) {
  struct Numbers {
    int64_t collective = -1;
    int64_t p2p = 0;
    int64_t op = 0;
  };
  std::vector<Numbers> numbers(collectives.groups.size());
  for (const CollectiveRecord& record : collectives.records) {
    if (numbers[record.group].collective < 0 && !collectives.calls[record.call].p2p) {
      numbers[record.group].collective = record.sequence - 1;
    }
  }

  Pickler out;
  int64_t record_id = collectives.wrapped ? 1 : 0;
  const auto put_entry = [&](const CollectiveRecord& record) {
    const ProcessGroup& group = collectives.groups[record.group];
    const Call& call = collectives.calls[record.call];
    Numbers& last = numbers[record.group];
    (call.p2p ? last.p2p : last.collective) = record.sequence;
    out.Item("record_id", record_id++);
    out.Item("pg_id", int64_t{record.group});
    out.Put("process_group");
    out.Tuple([&] {
      out.Put(group.name);
      out.Put(group.description.empty() ? "undefined" : group.description);
    });
    out.Item("collective_seq_id", std::max<int64_t>(last.collective, 0));
    out.Item("p2p_seq_id", last.p2p);
    out.Item("op_id", ++last.op);
    out.Item("profiling_name", NameOf(call, group, collectives.rank));
    out.Item("is_p2p", call.p2p);
    PutTensors(out, "input", call.inputs);
    PutTensors(out, "output", call.outputs);
    out.Item("state", record.Finished()                       ? "completed"
                      : record.progress == Progress::kStarted ? "started"
                                                              : "scheduled");
    out.Item("retired", record.Finished());
    out.Item("time_created_ns", record.entered_ns);
    if (record.duration_ns > 0)
      out.Item("duration_ms", static_cast<double>(record.duration_ns) / 1e6);
    out.Item("time_discovered_started_ns", nullptr);
    out.Put("time_discovered_completed_ns");
    record.finished_ns != 0 ? out.Put(record.finished_ns) : out.Put(nullptr);
    PutFrames(out, record.site == kNoSite ? Stack() : collectives.sites[record.site]);
  };
  const auto put_group = [&](const ProcessGroup& group) {
    out.Item("name", group.name);
    out.Item("desc", group.description.empty() ? "undefined" : group.description);
    out.Item("ranks", RankList(group.members));
  };

  out.Dict([&] {
    out.Item("version", "2.10");
    out.Put("pg_config");
    out.Dict([&] {
      for (const ProcessGroup& group : collectives.groups) {
        out.Put(group.name);
        out.Dict([&] { put_group(group); });
      }
    });
    out.Put("pg_status");
    out.Dict([] {});
    out.Put("entries");
    out.List(collectives.records,
             [&](const CollectiveRecord& record) { out.Dict([&] { put_entry(record); }); });
  });
  return out.Finish();
}

}  // namespace hangscope
