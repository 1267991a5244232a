#include "collector/trace/read/torch_collectives.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "collector/analysis/profile/gpu_time.h"
#include "schemas/base/text.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

using nlohmann::json;

std::optional<int64_t> WholeNumber(const json& value) {
  if (value.is_number_integer()) return value.get<int64_t>();
  return value.is_string() || value.is_number() ? ParseWholeNumber(value.dump()) : std::nullopt;
}

int64_t NumberAt(const json& object, const char* key, int64_t otherwise) {
  const auto found = object.find(key);
  return found == object.end() ? otherwise : WholeNumber(*found).value_or(otherwise);
}

// A group's name is usually a number, and may have become one.
std::string TextAt(const json& object, const char* key, const std::string& otherwise = "") {
  const auto found = object.find(key);
  if (found == object.end()) return otherwise;
  if (found->is_string()) return *found;
  const auto number = WholeNumber(*found);
  return number ? std::to_string(*number) : otherwise;
}

// Empty unless it is a whole list of ranks; a long one is written with "...".
RankSet RanksIn(const json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end()) return {};
  std::vector<Rank> ranks;
  for (const json& item :
       found->is_string() ? json::parse(found->get<std::string>(), nullptr, false) : *found) {
    const int64_t rank = WholeNumber(item).value_or(-1);
    if (rank < 0 || rank >= kRankLimit) return {};
    ranks.push_back(static_cast<Rank>(rank));
  }
  return RankSet::Of(std::move(ranks));
}

// "ncclDevKernel_AllReduce_Sum_f32_RING_LL(...)" or "gloo:all_reduce"
std::string OperationIn(std::string_view name) {
  if (name.starts_with("gloo:")) return std::string(name.substr(5));
  const auto words = Split(name.substr(0, name.find('(')), '_');
  return std::string(words[words.size() > 1 ? 1 : 0]);
}

}  // namespace

bool IsCollective(const TraceEvent& event) {
  if (event.phase != "X") return false;
  if (event.category == "kernel" || event.category == "Kernel")
    return IsCommunicationKernel(event.name);
  return event.name.starts_with("gloo:") && event.category != "gpu_user_annotation";
}

TracedJob ReadDistributedInfo(const std::string& text) {
  const json info = json::parse(text, nullptr, false);
  const auto rank = NumberAt(info, "rank", -1);
  TracedJob job{.world_size = static_cast<Rank>(
                    std::clamp<int64_t>(NumberAt(info, "world_size", 0), 0, kRankLimit))};
  if (rank >= 0 && rank < kRankLimit) job.rank = rank;
  if (!info.contains("pg_config") || !info["pg_config"].is_array()) return job;
  for (const json& config : info["pg_config"]) {
    ProcessGroup& group = job.groups.emplace_back(ProcessGroup{TextAt(config, "pg_name")});
    group.members = RanksIn(config, "ranks");
    // PyTorch leaves the list out where it is the whole world.
    if (group.members.empty() && NumberAt(config, "pg_size", -1) == job.world_size)
      group.members = RankSet::FirstN(job.world_size);
  }
  return job;
}

void TorchCollectives::Add(const TraceEvent& event, Interval span) {
  constexpr size_t kMostKinds = 1024;
  if (found_.records.size() == kMost || found_.groups.size() + found_.calls.size() > kMostKinds)
    return;
  const json whole = json::parse(event.text, nullptr, false);
  static const json kNone;
  const json& arguments = whole.contains("args") ? whole["args"] : kNone;
  Call call{TextAt(arguments, "Collective name", OperationIn(event.name))};
  const std::string operation = OperationOf(call);
  call.p2p =
      operation.starts_with("send") || operation.starts_with("recv") || operation == "coalesced";

  // Sizes that vary from step to step must leave room for the operations.
  if (const int64_t elements = std::max(NumberAt(arguments, "In msg nelems", 0),
                                        NumberAt(arguments, "Out msg nelems", 0));
      elements > 0 && found_.calls.size() < kMostKinds / 2)
    call.inputs = {{TextAt(arguments, "dtype"), {elements}}};

  const uint32_t group = GroupIndex(
      {TextAt(arguments, "Process Group Name"), event.name.starts_with("gloo:") ? "gloo" : "nccl"},
      found_);
  RankSet& members = found_.groups[group].members;
  if (members.empty()) members = RanksIn(arguments, "Process Group Ranks");
  found_.records.push_back({group, CallIndex(call, found_), NumberAt(arguments, "Seq", 0),
                            span.begin, Progress::kFinished, kNoSite, span.end, span.begin});
}

RankCollectives TorchCollectives::Finish(const TracedJob& job, int64_t base_ns,
                                         int64_t first_step) && {
  std::ranges::stable_sort(found_.records, {}, &CollectiveRecord::entered_ns);
  std::vector<std::string> unnumbered(found_.groups.size());
  std::vector<int64_t> counts(found_.groups.size());
  for (CollectiveRecord& record : found_.records) {
    MoveBack(record, -base_ns);
    if (record.sequence > 0 || found_.calls[record.call].p2p) continue;
    record.sequence = ++counts[record.group];
    unnumbered[record.group] += found_.calls[record.call].operation;
  }
  for (size_t i = 0; i < found_.groups.size(); ++i) {
    ProcessGroup& group = found_.groups[i];
    if (group.name.empty() && job.groups.size() == 1) group.name = job.groups.front().name;
    const auto listed = std::ranges::find(job.groups, group.name, &ProcessGroup::name);
    if (listed != job.groups.end() && !listed->members.empty()) group.members = listed->members;
    // With several groups, calls that name none may belong to any.
    group.misnumbered = group.name.empty() && job.groups.size() > 1;
    if (counts[i] > 0)
      group.name += fmt::format("/{}/{:x}", first_step, std::hash<std::string>()(unnumbered[i]));
  }
  found_.wrapped = true;
  return std::move(found_);
}

}  // namespace hangscope
