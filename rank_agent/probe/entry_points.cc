// The functions of hangscope.h and hooks.h. No exception leaves them.
#include <cerrno>
#include <cstdio>

#include "rank_agent/ipc/rows.h"
#include "rank_agent/ipc/shared_logs.h"
#include "rank_agent/probe/gpu/gpu_recorder.h"
#include "rank_agent/probe/hooks.h"
#include "rank_agent/probe/loaded_function.h"
#include "rank_agent/probe/probe.h"
#include "rank_agent/probe/sidecar.h"

namespace hangscope::probe {
namespace {

template <typename Result = int>
Result Guarded(const auto& act, Result on_failure = ENOMEM) {
  try {
    return act();
  } catch (const std::exception&) {
    return on_failure;
  }
}

[[gnu::noinline]] void MarkRange(const char* name, bool begins) {
  Guarded([&] {
    int unconnected = kRangesUnconnected;
    Probe* probe = range_flag.compare_exchange_strong(unconnected, kRangesOff) ? Probe::Connected()
                                                                               : Probe::Existing();
    if (probe != nullptr && name != nullptr) probe->Requests().Ranges().Mark(name, begins);
    return 0;
  });
}

}  // namespace
}  // namespace hangscope::probe

using namespace hangscope::probe;

int hangscope_start(const char* const* options) {
  char remarks[4096];
  const int failure = hangscope_probe_start(options, remarks, sizeof(remarks));
  std::fputs(remarks, stderr);
  return failure;
}

int hangscope_probe_start(const char* const* options, char* remarks, size_t size) {
  std::string text;
  const int failure = Guarded([&] { return StartSidecar(options, text); });
  remarks[text.copy(remarks, size - 1)] = '\0';
  return failure;
}

void hangscope_stop() {
  Guarded([] {
    StopSidecar();
    return 0;
  });
}

void hangscope_progress(int64_t step) {
  if (Probe* probe = Guarded<Probe*>(Probe::Connected, nullptr)) probe->ReportProgress(step);
}

void hangscope_expect_pause(double seconds) {
  if (Probe* probe = Guarded<Probe*>(Probe::Connected, nullptr)) probe->ExpectPause(seconds);
}

void hangscope_range_begin(const char* name) {
  if (range_flag.load(std::memory_order_relaxed) != kRangesOff) MarkRange(name, true);
}

void hangscope_range_end(const char* name) {
  if (range_flag.load(std::memory_order_relaxed) != kRangesOff) MarkRange(name, false);
}

int hangscope_register_handler(const char* name, hangscope_handler handler, void* user) {
  if (name == nullptr || !IsHandlerName(name)) return EINVAL;
  if (IsReservedName(name) || WhyRefused(name) != nullptr) return EEXIST;
  const int failure = hangscope_probe_register(name, handler, user);
  if (failure != 0 || handler != nullptr) return failure;
  return Guarded([&] { return HandlerService::Get().AwaitCalls(name) ? 0 : EBUSY; });
}

int hangscope_probe_register(const char* name, hangscope_handler handler, void* user) {
  return Guarded([&] {
    HandlerService::Get().Register(name, handler, user);
    Probe::Connected();
    return 0;
  });
}

const void* hangscope_probe_range_flag() {
  return &range_flag;
}

int hangscope_probe_note(const char* line) {
  return Guarded([&] {
    Probe* probe = Probe::Connected();
    return probe == nullptr ? ENOTCONN : probe->Note(std::string(line) + '\n');
  });
}

// From torch 2.16. The group has made its recorder already, so this call makes none.
const void* hangscope_probe_find_recorder(const char* backend) {
  auto* find = Find<const void*(const std::string&)>(
      "libtorch_cpu.so",
      "_ZN4c10d17getFlightRecorderERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
  return find == nullptr ? nullptr : Guarded<const void*>([&] { return find(backend); }, nullptr);
}

void hangscope_probe_label(const char* name) {
  LabelRow row{WallNs(), pthread_self()};
  std::string_view(name).copy(row.name, sizeof(row.name) - 1);
  if (Probe* probe = Probe::Existing()) probe->Logs().labels.Add(row);
}

long long hangscope_probe_transfer_begin(int group, int peer, int is_send) {
  Probe* probe = Probe::Existing();
  if (probe == nullptr) return 0;
  return static_cast<long long>(probe->Logs().transfers.Begin({group, peer, is_send}, WallNs()));
}

void hangscope_probe_transfer_end(long long number) {
  if (Probe* probe = Probe::Existing()) probe->Logs().transfers.End(number, WallNs());
}

void hangscope_probe_give_up_cupti() {
  GiveUpCupti();
}

void hangscope_probe_announce() {
  if (Probe* probe = Probe::Existing()) probe->Announce("");
}

void hangscope_probe_close() {
  if (Probe* probe = Probe::Existing()) {
    probe->WaitForRelease();
    probe->Requests().Close();
  }
}
