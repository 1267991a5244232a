#include "collector/web/recorder_json.h"

#include <algorithm>

#include "collector/report/json.h"
#include "schemas/dumps/dump_writer.h"
#include "schemas/dumps/pickle.h"

namespace hangscope {
namespace {

Json JsonOf(const PlainData& data, Value value) {
  const std::span<const Value> items = data.Items(value);
  switch (value.kind) {
    case Value::Kind::kInteger:
      return value.AsInteger();
    case Value::Kind::kReal:
      return value.as.real;
    case Value::Kind::kText:
      return value.AsText();
    case Value::Kind::kList:
      return JsonArray(items, [&](Value item) { return JsonOf(data, item); });
    case Value::Kind::kDict:
      break;
    case Value::Kind::kNone:
      return {};
  }
  Json object = Json::object();
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    const std::string key(items[i].AsText());
    // The pickle reader gives booleans as integers.
    object[key] = key == "retired" || key == "is_p2p" ? Json(items[i + 1].AsInteger() != 0)
                                                      : JsonOf(data, items[i + 1]);
  }
  return object;
}

// By the pg_id that the pickle gives each entry. PyTorch writes these numbers as strings.
Json GroupStatus(const RankCollectives& records) {
  Json status = Json::object();
  for (size_t id = 0; id < records.groups.size(); ++id) {
    const auto counter =
        std::ranges::find(records.counters, records.groups[id].local_id, &GroupCounter::local_id);
    if (counter == records.counters.end()) continue;
    status[std::to_string(id)] = {
        {"last_enqueued_collective", std::to_string(counter->enqueued)},
        {"last_completed_collective", std::to_string(counter->completed)}};
  }
  return status;
}

std::string Indented(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace);
}

}  // namespace

void KeepBackend(RankCollectives& records, bool nccl) {
  const auto other = [&](const ProcessGroup& group) {
    return group.backend.starts_with("nccl") != nccl;
  };
  std::erase_if(records.records, [&](const CollectiveRecord& record) {
    return other(records.groups[record.group]);
  });
  for (ProcessGroup& group : records.groups) {
    if (other(group)) group.local_id = -1;
  }
}

std::string RecorderJson(const RankCollectives& records) {
  const std::string pickle = WriteRecorderPickle(records);
  PlainData data;
  Json json = JsonOf(data, ReadPickle(pickle, data));
  json["pg_status"] = GroupStatus(records);
  return Indented(json);
}

std::string GroupStatusJson(const RankCollectives& records) {
  return Indented({{"pg_status", GroupStatus(records)}});
}

}  // namespace hangscope
