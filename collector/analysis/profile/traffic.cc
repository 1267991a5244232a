#include "collector/analysis/profile/traffic.h"

#include <map>

#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

uint64_t WidthOf(std::string_view dtype) {
  static const std::map<std::string_view, uint64_t> kWidths = {
      {"ComplexDouble", 16}, {"ComplexFloat", 8}, {"Double", 8},     {"Long", 8}, {"UInt64", 8},
      {"Float", 4},          {"Int", 4},          {"UInt32", 4},     {"Half", 2}, {"BFloat16", 2},
      {"Short", 2},          {"UInt16", 2},       {"ComplexHalf", 4}};
  const auto found = kWidths.find(dtype);
  return found == kWidths.end() ? 1 : found->second;
}

}  // namespace

int64_t BytesOf(const std::vector<TensorShape>& tensors) {
  uint64_t total = 0;
  for (const TensorShape& tensor : tensors) total += WidthOf(tensor.dtype) * ElementsOf(tensor);
  return static_cast<int64_t>(total);
}

Bandwidth BandwidthOf(const Call& call, const ProcessGroup& group, int64_t nanoseconds) {
  const auto members = static_cast<double>(
      std::max<int64_t>({group.size, static_cast<int64_t>(group.members.size()), 1}));
  const auto bytes = static_cast<double>(std::max(BytesOf(call.inputs), BytesOf(call.outputs)));
  const double speed = 1e9 * bytes / static_cast<double>(nanoseconds);
  const std::string operation = OperationOf(call);
  const double from_others = (members - 1) / members;
  if (operation == "allreduce") return {speed, 2 * from_others * speed};
  const bool split = operation == "allgather" || operation == "reducescatter";
  return {speed, split ? from_others * speed : speed};
}

std::optional<Bandwidth> BandwidthOf(const RankCollectives& records,
                                     const CollectiveRecord& record) {
  if (DeviceNs(record) == 0) return std::nullopt;
  return BandwidthOf(records.calls[record.call], records.groups[record.group], DeviceNs(record));
}

}  // namespace hangscope
