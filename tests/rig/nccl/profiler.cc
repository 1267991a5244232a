#include "tests/rig/nccl/profiler.h"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

namespace rig {
namespace {

enum EventType : uint64_t {
  kGroup = 1,
  kColl = 2,
  kP2p = 4,
  kKernelChannel = 64,
  kGroupApi = 256,
  kCollApi = 512,
  kP2pApi = 1024,
};
enum State { kKernelChannelStop = 22, kGroupStartApiStop = 23, kGroupEndApiStart = 24 };
enum EntryPoint { kInit = 1, kStartEvent, kStopEvent, kRecordEventState, kFinalize };

// By ncclDataType_t. NCCL has no name for uint8.
constexpr struct {
  const char* name;
  size_t bytes;
} kTypes[] = {{"ncclInt8", 1},     {"Unknown", 1},        {"ncclInt32", 4},
              {"ncclUint32", 4},   {"ncclInt64", 8},      {"ncclUint64", 8},
              {"ncclFloat16", 2},  {"ncclFloat32", 4},    {"ncclFloat64", 8},
              {"ncclBfloat16", 2}, {"ncclFloat8e4m3", 1}, {"ncclFloat8e5m2", 1}};

int mask = 0;  // All communicators share it.

bool IsWanted(uint64_t type) {
  return (__atomic_load_n(&mask, __ATOMIC_RELAXED) & type) != 0;
}

template <typename Value>
void Put(std::string& fields, size_t offset, Value value) {
  fields.resize(std::max(fields.size(), offset + sizeof(Value)));
  std::memcpy(&fields[offset], &value, sizeof(Value));
}

std::string TransferFields(const Call& call) {
  std::string fields;
  Put(fields, 0, call.function);
  Put(fields, 16, kTypes[call.type].name);
  Put(fields, 24, call.count);
  Put(fields, 32, call.root_or_peer);
  Put(fields, 36, call.channels);
  return fields;
}

std::string CollectiveFields(const Call& call, uint64_t number) {
  const std::string_view function = call.function;
  const bool as_bytes = function == "Broadcast" || function == "AllGather";
  std::string fields;
  Put(fields, 0, number);
  Put(fields, 8, call.function);
  Put(fields, 32, as_bytes ? call.Bytes() : call.count);
  Put(fields, 40, call.root_or_peer);
  Put(fields, 48, kTypes[as_bytes ? 0 : call.type].name);
  Put(fields, 56, call.channels);
  Put<const char*>(fields, 64, "RING");
  Put<const char*>(fields, 72, "SIMPLE");
  return fields;
}

}  // namespace

size_t Call::Bytes() const {
  return count * kTypes[type].bytes;
}

Profiler::Profiler(int version, uint64_t id, const char* name, int size, int rank)
    : version_(version), rank_(rank) {
  const char* path = std::getenv("NCCL_PROFILER_PLUGIN");
  if (path == nullptr || (library_ = dlopen(path, RTLD_NOW | RTLD_LOCAL)) == nullptr) return;
  for (; version_ >= 4; --version_) {
    const std::string symbol = "ncclProfiler_v" + std::to_string(version_);
    if ((plugin_ = static_cast<void**>(dlsym(library_, symbol.c_str()))) != nullptr) break;
  }
  if (plugin_ == nullptr) return;
  using InitV4 = int(void**, int*, const char*, uint64_t, int, int, int, void*);
  using InitV5 = int(void**, uint64_t, int*, const char*, int, int, int, void*);
  const int result = version_ == 4
                         ? Entry<InitV4>(kInit)(&context_, &mask, name, id, 1, size, rank, nullptr)
                         : Entry<InitV5>(kInit)(&context_, id, &mask, name, 1, size, rank, nullptr);
  // NCCL would unload it from under the other communicators, or never finalize it.
  if (result != 0 || context_ == nullptr) std::abort();
}

bool Profiler::WantsKernels() const {
  return IsLoaded() && IsWanted(kKernelChannel);
}

void Profiler::Finalize() const {
  if (IsLoaded()) Entry<int(void*)>(kFinalize)(context_);
  if (library_ != nullptr) dlclose(library_);
}

void* Profiler::OpenGroup(bool captured) const {
  void* group = Start(kGroupApi, nullptr, captured ? "\1" : "");
  Record(group, kGroupStartApiStop, nullptr);
  return group;
}

void Profiler::AddCall(void* group, Call& call, bool captured) const {
  std::string fields;
  Put(fields, 0, call.function);
  Put(fields, 8, call.count);
  Put(fields, 16, kTypes[call.type].name);
  if (!call.IsTransfer()) Put(fields, 24, call.root_or_peer);
  Put(fields, call.IsTransfer() ? 32 : 40, captured);
  call.api_event = Start(call.IsTransfer() ? kP2pApi : kCollApi, group, fields);
  Stop(call.api_event);
}

void Profiler::CloseGroup(void* group) const {
  Record(group, kGroupEndApiStart, nullptr);
}

std::vector<void*> Profiler::Enqueue(const std::vector<Call>& calls, bool replayed) {
  std::vector<void*> operations;
  void* launch = Start(kGroup, nullptr, "");
  for (const Call& call : calls) {
    void* parent = version_ == 4 ? launch : call.api_event;
    if (call.IsTransfer()) {
      operations.push_back(Start(kP2p, parent, TransferFields(call)));
      continue;
    }
    uint64_t& number = numbers_[call.function];
    operations.push_back(Start(kColl, parent, CollectiveFields(call, number)));
    if (!replayed || WantsKernels()) ++number;
  }
  for (void* operation : operations) Stop(operation);
  Stop(launch);
  return operations;
}

void* Profiler::BeginChannel(void* operation, uint8_t channel, uint64_t gpu_ns) const {
  std::string fields;
  Put(fields, 0, channel);
  Put(fields, 8, gpu_ns);
  return Start(kKernelChannel, operation, fields);
}

void Profiler::EndChannel(void* event, uint64_t gpu_ns) const {
  Record(event, kKernelChannelStop, &gpu_ns);
  Stop(event);
}

void* Profiler::Start(uint64_t type, void* parent, const std::string& fields) const {
  if (!IsLoaded() || !IsWanted(type) || (version_ == 4 && type > 0xff)) return nullptr;
  std::string descriptor(24, '\xee');
  version_ == 4 ? Put(descriptor, 0, static_cast<uint8_t>(type)) : Put(descriptor, 0, type);
  Put(descriptor, 8, parent);
  Put(descriptor, 16, type == kColl || type == kP2p ? rank_ : 0);
  (descriptor += fields).resize(version_ == 4 ? 104 : 112);
  void* event = nullptr;
  Entry<int(void*, void**, void*)>(kStartEvent)(context_, &event, descriptor.data());
  return event;
}

void Profiler::Stop(void* event) const {
  if (event != nullptr) Entry<int(void*)>(kStopEvent)(event);
}

void Profiler::Record(void* event, int state, const uint64_t* arguments) const {
  if (event != nullptr)
    Entry<int(void*, int, const void*)>(kRecordEventState)(event, state, arguments);
}

}  // namespace rig
