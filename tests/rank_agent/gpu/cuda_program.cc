// `cuda_program [endless | own_profiler]`: two threads launch kernels on a stand-in for the GPU.
#include <unistd.h>

#include <cstdio>
#include <string_view>
#include <thread>

#include "rank_agent/probe/hooks.h"
#include "tests/rig/cupti.h"

using namespace std::chrono_literals;

extern "C" int InitializeInjection();

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  InitializeInjection();
  dprintf(STDOUT_FILENO, "READY\n");
  std::thread([] {
    for (;; std::this_thread::sleep_for(4ms))
      LaunchKernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 13, false);
  }).detach();
  // A recording begins a second ahead of its window.
  auto idle_at = std::chrono::steady_clock::now();
  for (;; std::this_thread::sleep_for(2ms)) {
    LaunchKernel("_Z4gemmPfi", 7, false);
    if (!IsRecording()) idle_at = std::chrono::steady_clock::now();
    if (!mode.empty() && std::chrono::steady_clock::now() - idle_at > 1200ms) break;
  }
  if (mode == "endless") {
    LaunchKernel("endless", 7, true);
    LaunchKernel("queued", 7, true);
  } else {
    hangscope_probe_give_up_cupti();
    dprintf(STDOUT_FILENO, "OWN PROFILER\n");
  }
  pause();
}
