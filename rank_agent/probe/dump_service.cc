#include "rank_agent/probe/dump_service.h"

#include <poll.h>

#include <chrono>
#include <thread>

#include "rank_agent/probe/torch_recorder.h"

namespace hangscope::probe {
namespace {

using namespace std::chrono_literals;

bool SendAll(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

void SendAndClose(int socket, DumpStatus status, std::string_view bytes) {
  const DumpHeader header{status, bytes.size()};
  if (SendAll(socket, {reinterpret_cast<const char*>(&header), sizeof(header)}))
    SendAll(socket, bytes);
  close(socket);
}

}  // namespace

void DumpService::Answer(const DumpRequest& request, int reply) {
  // A rank that was stopped finds requests that the agent has long given up on.
  pollfd abandoned{reply, POLLIN, 0};
  if (poll(&abandoned, 1, 0) != 0) return SendAndClose(reply, DumpStatus::kFailed, "");
  if (request.kind != DumpKind::kRecorderWithCallSites) return Reply(request, reply, plain_gate_);

  // Call sites wait for the GIL, perhaps for ever, and must not hold up the dumps that need none.
  if (call_sites_under_way_.exchange(true)) {
    return SendAndClose(reply, DumpStatus::kFailed, "an earlier request still waits for the GIL");
  }
  try {
    std::thread([this, request, reply] {
      Reply(request, reply, call_sites_gate_);
      call_sites_under_way_ = false;
    }).detach();
  } catch (const std::exception& error) {
    call_sites_under_way_ = false;
    SendAndClose(reply, DumpStatus::kFailed, error.what());
  }
}

void DumpService::Reply(const DumpRequest& request, int reply, std::timed_mutex& gate) {
  try {
    if (request.kind == DumpKind::kTransfers)
      return SendAndClose(reply, DumpStatus::kDone, transfers_.Dump());
    std::unique_lock lock(gate);
    if (closed_) return SendAndClose(reply, DumpStatus::kFailed, "the process is exiting");
    auto dump = DumpRecorder({request.backend, strnlen(request.backend, sizeof(request.backend))},
                             request.kind);
    lock.unlock();
    if (!dump) return SendAndClose(reply, DumpStatus::kNoRecorder, "");
    if (request.kind == DumpKind::kProgress) *dump += std::to_string(transfers_.Count());
    SendAndClose(reply, DumpStatus::kDone, *dump);
  } catch (const std::exception& error) {
    SendAndClose(reply, DumpStatus::kFailed, error.what());
  }
}

void DumpService::Close() {
  if (closed_.exchange(true)) return;
  // A dump stuck on a wedged device must not keep the rank from exiting. One with call sites gets
  // longer: the first imports much of torch, and would abort if Python ended under it.
  if (plain_gate_.try_lock_for(2s)) plain_gate_.unlock();
  if (call_sites_gate_.try_lock_for(30s)) call_sites_gate_.unlock();
}

}  // namespace hangscope::probe
