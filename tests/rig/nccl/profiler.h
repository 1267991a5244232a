// One communicator's calls to the plugin that NCCL_PROFILER_PLUGIN names, after plugin/profiler.cc
// of NCCL 2.30. It lays out NCCL's structures by their offsets, apart from the product's. The
// caller picks the order and the threads. Assumed: the algorithm, the protocol, and one node.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rig {

struct Call {
  static constexpr uint8_t kMostChannels = 2;

  bool IsSend() const { return std::string_view(function) == "Send"; }
  bool IsTransfer() const { return IsSend() || std::string_view(function) == "Recv"; }
  size_t Bytes() const;

  const char* function;  // static, as NCCL's names are
  size_t count = 1 << 20;
  int root_or_peer = 0;
  int type = 7;  // ncclFloat32
  uint8_t channels = kMostChannels;
  void* api_event = nullptr;
};

class Profiler {
 public:
  // Loads the plugin, if there is one, by its newest interface up to `version`.
  Profiler(int version, uint64_t id, const char* name, int size, int rank);
  bool IsLoaded() const { return plugin_ != nullptr; }
  bool WantsKernels() const;
  // Unloads it too, if this was its last communicator.
  void Finalize() const;

  // On the caller's thread: a group opens at its first call, and is closing until it is launched.
  void* OpenGroup(bool captured) const;
  void AddCall(void* group, Call& call, bool captured) const;
  void CloseGroup(void* group) const;
  void Stop(void* event) const;

  // On the launching thread, or in a graph's host node. Returns an event for each call.
  std::vector<void*> Enqueue(const std::vector<Call>& calls, bool replayed);

  // On the proxy thread.
  void* BeginChannel(void* operation, uint8_t channel, uint64_t gpu_ns) const;
  void EndChannel(void* event, uint64_t gpu_ns) const;

 private:
  template <typename Function>
  Function* Entry(size_t index) const {
    return reinterpret_cast<Function*>(plugin_[index]);
  }
  void* Start(uint64_t type, void* parent, const std::string& fields) const;
  void Record(void* event, int state, const uint64_t* arguments) const;

  int version_;
  const int rank_;
  void* library_ = nullptr;
  void** plugin_ = nullptr;
  void* context_ = nullptr;
  std::map<std::string, uint64_t> numbers_;  // by function
};

}  // namespace rig
