// What each collective requires of a group's members.
#pragma once

#include <algorithm>
#include <string>

#include "schemas/payloads/collectives.h"

namespace hangscope {

// One name for the spellings of one operation: "_all_gather_base" and "all_gather" pair up well.
std::string OperationOf(const Call& call);

uint64_t ElementsOf(const TensorShape& tensor);

// When it began to wait for the others: on the device, if that is known.
inline int64_t ArrivalOf(const CollectiveRecord& record) {
  return record.started_ns != 0 ? record.started_ns : record.entered_ns;
}

// How long it ran on the device, or 0 if that is not known.
inline int64_t DeviceNs(const CollectiveRecord& record) {
  return record.started_ns == 0 ? record.duration_ns
                                : std::max<int64_t>(record.finished_ns - record.started_ns, 0);
}

// No member can finish it before all have entered. A broadcast's root, for one, can.
bool NeedsEveryMember(const Call& call);

// What must be equal on all members: calls pair up correctly only if theirs are.
struct Contract {
  std::string operation;
  std::string dtype;
  int64_t elements = -1;
  int32_t root = -1;
  auto operator<=>(const Contract&) const = default;
};
Contract ContractOf(const Call& call);

// Whether it has the shape of the root's side of a gather or scatter. PyTorch's records hold no
// root.
bool LooksLikeRoot(const Call& call);

inline bool SameGroup(const ProcessGroup& left, const ProcessGroup& right) {
  return left.name == right.name && left.backend == right.backend;
}

}  // namespace hangscope
