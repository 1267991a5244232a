#include "schemas/summary/operations.h"

#include <algorithm>

namespace hangscope {
namespace {

int64_t Elements(const std::vector<TensorShape>& tensors) {
  uint64_t total = 0;
  for (const TensorShape& tensor : tensors) total += ElementsOf(tensor);
  return static_cast<int64_t>(total);
}

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

}  // namespace

std::string OperationOf(const Call& call) {
  std::string name;
  for (const char letter : call.operation) {
    if (letter != '_') name += static_cast<char>(std::tolower(letter));
  }
  for (const std::string_view suffix : {"coalesced", "base", "single", "tensor", "into", "oop"}) {
    if (name.size() > suffix.size() && name.ends_with(suffix))
      name.resize(name.size() - suffix.size());
  }
  return name == "allreducebarrier" ? "barrier" : name;
}

uint64_t ElementsOf(const TensorShape& tensor) {
  uint64_t elements = 1;  // Unsigned, since sizes come from files.
  for (const int64_t size : tensor.sizes) elements *= size;
  return elements;
}

bool NeedsEveryMember(const Call& call) {
  // An all_to_all need not hear from a member that has nothing for it.
  return IsOneOf(OperationOf(call), {"allreduce", "allgather", "reducescatter", "barrier"});
}

Contract ContractOf(const Call& call) {
  Contract contract{.operation = OperationOf(call), .root = call.root};
  if (call.inputs.empty()) return contract;
  const bool equal_inputs = IsOneOf(
      contract.operation, {"allreduce", "allgather", "reducescatter", "broadcast", "reduce"});
  if (equal_inputs) contract.elements = Elements(call.inputs);
  // A list of unequal outputs says how much each member gives.
  if (contract.operation == "allgather" &&
      std::ranges::adjacent_find(call.outputs, std::not_equal_to(), ElementsOf) !=
          call.outputs.end())
    contract.elements = Elements(call.outputs);
  if (equal_inputs || contract.operation == "alltoall") contract.dtype = call.inputs.front().dtype;
  return contract;
}

bool LooksLikeRoot(const Call& call) {
  const std::string operation = OperationOf(call);
  if (operation == "gather") return Elements(call.outputs) > Elements(call.inputs);
  return operation == "scatter" && Elements(call.inputs) > Elements(call.outputs);
}

}  // namespace hangscope
