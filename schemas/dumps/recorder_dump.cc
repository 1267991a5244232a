#include "schemas/dumps/recorder_dump.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "schemas/error.h"
#include "schemas/text.h"

namespace hangscope {
namespace {

// A pickle can name one long list many times over, so the work is bounded as well as the size.
constexpr size_t kMaxWork = 8 * PlainData::kMaxValues;

enum Field : uint8_t {
  kRecordId,
  kProcessGroup,
  kCollectiveSeq,
  kP2pSeq,
  kName,
  kCreated,
  kInputSizes,
  kInputDtypes,
  kOutputSizes,
  kOutputDtypes,
  kState,
  kRetired,
  kIsP2p,
  kUnused,
};

constexpr std::array<std::string_view, kUnused> kFieldNames = {
    "record_id",     "process_group",  "collective_seq_id",
    "p2p_seq_id",    "profiling_name", "time_created_ns",
    "input_sizes",   "input_dtypes",   "output_sizes",
    "output_dtypes", "state",          "retired",
    "is_p2p"};

using Entry = std::array<Value, kUnused + 1>;

// "nccl:send 0->1" and "nccl:recv 0<-1" both have the peer last, as a position in the group.
struct ProfilingName {
  explicit ProfilingName(std::string_view name) {
    const size_t colon = name.find(':');
    if (colon != name.npos) backend = name.substr(0, colon);
    name.remove_prefix(colon + 1);
    const size_t space = name.find(' ');
    operation = name.substr(0, space);
    if (space != name.npos) peer = ParseInteger(name.substr(name.find_last_of("->") + 1));
  }

  std::string_view backend;
  std::string_view operation;
  std::optional<int64_t> peer;
};

// pg_config spells a list of ranks as text: "[0, 8]".
std::vector<Rank> ParseRankList(std::string_view text) {
  std::vector<Rank> ranks;
  if (!text.starts_with('[') || !text.ends_with(']')) return ranks;
  for (const std::string_view item : Split(text.substr(1, text.size() - 2), ',')) {
    const auto rank = ParseInteger(Trim(item));
    if (!rank || *rank < 0 || *rank >= kRankLimit) return {};
    ranks.push_back(static_cast<Rank>(*rank));
  }
  return ranks;
}

class DumpReader {
 public:
  DumpReader(const PlainData& data, Value dump, const KnownGroups& known, RankCollectives& into)
      : data_(data), dump_(dump), known_(known), into_(into) {}

  void Run() {
    const auto entries = data_.Items(data_.Find(dump_, "entries"));
    into_.records.reserve(into_.records.size() + entries.size());
    for (const Value& value : entries) {
      const Entry entry = Unpack(value);
      if (&value == entries.data() && entry[kRecordId].AsInteger() > 0) into_.wrapped = true;
      Add(entry);
    }
  }

 private:
  struct Group {
    uint32_t index;
    KnownGroup facts;
    // The latest records that share their sequence numbers: perhaps a coalesced batch.
    std::pair<int64_t, int64_t> batch_numbers;
    std::vector<size_t> batch;
  };
  struct Target {
    Group* group;
    uint32_t call;
  };

  std::span<const Value> Items(Value container) {
    const auto items = data_.Items(container);
    Spend(items.size());
    return items;
  }

  void Spend(size_t work) {
    if ((work_ += work) > kMaxWork) throw Error("it expands to more than {} values", kMaxWork);
  }

  Entry Unpack(Value dict) {
    if (dict.kind != Value::Kind::kDict) throw Error("one of its entries is not a dict");
    const auto items = Items(dict);
    if (layout_.size() < items.size() / 2) layout_.resize(items.size() / 2, {"", kUnused});
    Entry entry;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      // Entries list their keys in one order, and a pickle stores each key once.
      auto& [key, field] = layout_[i / 2];
      if (const std::string_view text = items[i].AsText();
          text.data() != key.data() && text != key) {
        key = text;
        field = static_cast<Field>(std::ranges::find(kFieldNames, key) - kFieldNames.begin());
      }
      entry[field] = items[i + 1];
    }
    return entry;
  }

  void Add(const Entry& entry) {
    const auto [group, call] = Intern(entry);
    const std::pair numbers(entry[kCollectiveSeq].AsInteger(), entry[kP2pSeq].AsInteger());
    const CollectiveRecord record{group->index, call,
                                  into_.calls[call].p2p ? numbers.second : numbers.first,
                                  entry[kCreated].AsInteger(), ProgressOf(entry)};
    if (record.entered_ns < group->facts.remade_ns) return;
    if (std::exchange(group->batch_numbers, numbers) != numbers) group->batch.clear();
    // The members of a coalesced batch stay "scheduled" for ever; its closing entry has the state.
    if (!group->batch.empty() && into_.calls[call].operation.ends_with("coalesced")) {
      for (const size_t member : std::exchange(group->batch, {})) {
        into_.records[member].progress = record.progress;
      }
      return;
    }
    group->batch.push_back(into_.records.size());
    into_.records.push_back(record);
  }

  // Gloo's own recorder never moves `state` on, and only retires.
  static Progress ProgressOf(const Entry& entry) {
    const std::string_view state = entry[kState].AsText();
    if (entry[kRetired].AsInteger() != 0 || state == "completed") return Progress::kFinished;
    return state == "started" ? Progress::kStarted : Progress::kEntered;
  }

  // Builds the strings of a call only the first time that it is seen.
  Target Intern(const Entry& entry) {
    key_.clear();
    for (const Field field :
         {kProcessGroup, kName, kIsP2p, kInputSizes, kInputDtypes, kOutputSizes, kOutputDtypes}) {
      AppendKey(entry[field], 2);
    }
    const auto found = targets_.find(key_);
    if (found != targets_.end()) return found->second;

    const ProfilingName name(entry[kName].AsText());
    Group& group = GroupOf(entry[kProcessGroup], name.backend);
    Call call{std::string(name.operation), Shapes(entry[kInputSizes], entry[kInputDtypes]),
              Shapes(entry[kOutputSizes], entry[kOutputDtypes]), entry[kIsP2p].AsInteger() != 0};
    if (name.peer && *name.peer >= 0 && *name.peer < std::ssize(group.facts.members)) {
      call.peer = group.facts.members[*name.peer];
    }
    into_.calls.push_back(std::move(call));
    return targets_[key_] = {&group, static_cast<uint32_t>(into_.calls.size() - 1)};
  }

  void AppendKey(Value value, int depth) {
    const auto items = depth > 0 ? Items(value) : std::span<const Value>();
    const int64_t head = value.AsInteger(static_cast<int64_t>(value.size + items.size()));
    key_.append(reinterpret_cast<const char*>(&head), sizeof(head));
    if (value.kind == Value::Kind::kText) {
      Spend(value.size / sizeof(Value));
      key_ += value.AsText();
    }
    for (const Value& item : items) AppendKey(item, depth - 1);
  }

  std::vector<TensorShape> Shapes(Value sizes, Value dtypes) const {
    const auto names = data_.Items(dtypes);
    std::vector<TensorShape> shapes;
    for (const Value& dimensions : data_.Items(sizes)) {
      const size_t index = shapes.size();
      TensorShape& shape = shapes.emplace_back();
      if (index < names.size()) shape.dtype = names[index].AsText();
      for (const Value& size : data_.Items(dimensions)) shape.sizes.push_back(size.AsInteger());
    }
    return shapes;
  }

  Group& GroupOf(Value name_and_description, std::string_view backend) {
    const auto pair = data_.Items(name_and_description);
    if (pair.size() != 2) throw Error("its entries do not name their process group");
    const std::string_view name = pair[0].AsText();
    const std::string_view description = pair[1].AsText();
    const auto [entry, added] = groups_.try_emplace({name, backend});
    Group& group = entry->second;
    if (!added) return group;
    group.index = into_.groups.size();
    if (const auto known = known_.find(name); known != known_.end()) {
      group.facts = known->second;
    } else if (!name.empty()) {
      const Value config = data_.Find(data_.Find(dump_, "pg_config"), name);
      group.facts.members = ParseRankList(data_.Find(config, "ranks").AsText());
    }
    into_.groups.push_back({std::string(name), std::string(backend),
                            std::string(description == "undefined" ? "" : description),
                            RankSet::Of(group.facts.members)});
    return group;
  }

  const PlainData& data_;
  const Value dump_;
  const KnownGroups& known_;
  RankCollectives& into_;
  std::vector<std::pair<std::string_view, Field>> layout_;
  std::map<std::pair<std::string_view, std::string_view>, Group> groups_;
  std::unordered_map<std::string, Target> targets_;
  std::string key_;
  size_t work_ = 0;
};

}  // namespace

void AddRecorderDump(const PlainData& data, Value dump, const KnownGroups& known,
                     RankCollectives& into) {
  if (data.Find(dump, "version").AsText().empty()) throw Error("it is not a flight recorder dump");
  DumpReader(data, dump, known, into).Run();
}

}  // namespace hangscope
