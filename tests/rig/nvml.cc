// Two GPUs, whose state is in files of the folder that NVML_STATE names: `pid0` and `pid1` hold
// their users, `memory0` and `memory1` what those hold, and `xid`, `lost`, `reset`, `hot`,
// `nvlink_down` and `blocks` befall the second.
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

int devices[2] = {0, 1};

std::string PathOf(const std::string& name) {
  return getenv("NVML_STATE") + ("/" + name);
}

unsigned State(const std::string& name) {
  unsigned value = 0;
  std::ifstream(PathOf(name)) >> value;
  return value;
}

bool Has(const int* device, const char* trouble) {
  return *device == 1 && State(trouble) != 0;
}

template <typename Value>
int Give(const int* device, Value* into, uint64_t value) {
  while (Has(device, "blocks")) usleep(50'000);
  if (Has(device, "lost")) return 15;
  if (Has(device, "reset")) return 16;
  *into = static_cast<Value>(value);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVML's names
extern "C" {

int nvmlInit_v2() {
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  return Give(devices, count, 2);
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, int** device) {
  *device = &devices[index];
  return 0;
}

int nvmlDeviceGetName(int*, char* name, unsigned size) {
  snprintf(name, size, "Stand-in \x1b[31m");
  return 0;
}

int nvmlDeviceGetUUID(int* device, char* uuid, unsigned size) {
  snprintf(uuid, size, "GPU-%d", *device);
  return 0;
}

int nvmlDeviceGetMemoryInfo(int* device, uint64_t* memory) {
  memory[0] = 80ULL << 30;
  return Give(device, &memory[2], 20ULL << 30);
}

int nvmlDeviceGetUtilizationRates(int* device, unsigned* rates) {
  rates[1] = 0;
  return Give(device, rates, 97);
}

int nvmlDeviceGetClockInfo(int* device, int, unsigned* clock) {
  return Give(device, clock, Has(device, "hot") ? 345 : 1755);
}

int nvmlDeviceGetMaxClockInfo(int* device, int, unsigned* clock) {
  return Give(device, clock, 1980);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(int* device, uint64_t* reasons) {
  return Give(device, reasons, Has(device, "hot") ? 0x20 : 0x04);
}

int nvmlDeviceGetNvLinkState(int* device, unsigned link, int* active) {
  return link >= 18 ? 2 : Give(device, active, link == 4 && Has(device, "nvlink_down") ? 0 : 1);
}

int nvmlDeviceGetComputeRunningProcesses_v3(int* device, unsigned* count, unsigned* users) {
  users[0] = 1;
  users[6] = State("pid" + std::to_string(*device));
  users[8] = State("memory" + std::to_string(*device));
  return Give(device, count, 2);
}

int nvmlEventSetCreate(void** events) {
  *events = devices;
  return 0;
}

int nvmlEventSetWait_v2(void*, uint64_t* event, unsigned) {
  usleep(20'000);
  event[0] = reinterpret_cast<uintptr_t>(&devices[1]);
  event[2] = State("xid");
  return event[2] != 0 && unlink(PathOf("xid").c_str()) == 0 ? 0 : 10;
}
}
// NOLINTEND(readability-identifier-naming)
