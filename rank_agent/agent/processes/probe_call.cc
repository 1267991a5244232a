#include "rank_agent/agent/processes/probe_call.h"

#include <poll.h>
#include <sys/socket.h>

#include "rank_agent/inspect/proc/access.h"
#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/bus/messages.h"

namespace hangscope {

void ThrowIfStopped(pid_t pid) {
  const auto stat = ReadStat(pid);
  if (stat && stat->Stopped() && !PausedByUs(pid, *stat))
    throw Error("the process is stopped, so it cannot give its records");
}

void ProbeCall::Stop() const {
  shutdown(socket_.Get(), SHUT_WR);
}

bool ProbeCall::Ready() const {
  pollfd readable{socket_.Get(), POLLIN, 0};
  return poll(&readable, 1, 0) > 0;
}

std::optional<std::string> ProbeCall::Next(Instant deadline) {
  constexpr size_t kLongestReason = 500;
  if (status_ != probe::ReplyStatus::kMore) return std::nullopt;
  probe::ReplyHeader header{};
  std::memcpy(&header, Receive(sizeof(header), deadline).data(), sizeof(header));
  if (header.size > kMaxPartBytes)
    throw Error("{} gave over {} MiB at once", subject_, kMaxPartBytes >> 20);
  std::string bytes = Receive(header.size, deadline);
  status_ = header.status;
  if (status_ == probe::ReplyStatus::kFailed)
    throw Error("{} failed: {}", subject_, Split(bytes, '\n').front().substr(0, kLongestReason));
  return status_ == probe::ReplyStatus::kMore || !bytes.empty() ? std::optional(std::move(bytes))
                                                                : std::nullopt;
}

std::optional<std::string> ProbeCall::Rest(Instant deadline, size_t limit) {
  std::string whole;
  while (auto piece = Next(deadline)) {
    if (whole.size() + piece->size() > limit)
      throw Error("{} gave over {} MiB", subject_, limit >> 20);
    if (whole.empty()) whole.swap(*piece);
    whole += *piece;
  }
  return Unknown() ? std::nullopt : std::optional(std::move(whole));
}

std::string ProbeCall::Receive(size_t size, Instant deadline) const {
  constexpr int kLookAgainMs = 100;
  std::string bytes(size, '\0');
  for (size_t received = 0; received < size;) {
    pollfd readable{socket_.Get(), POLLIN, 0};
    if (poll(&readable, 1, std::min(MillisecondsUntil(deadline), kLookAgainMs)) <= 0) {
      ThrowIfStopped(pid_);
      if (Clock::now() >= deadline) throw Error("{} did not answer in time", subject_);
      continue;
    }
    const ssize_t got = recv(socket_.Get(), &bytes[received], size - received, 0);
    if (got <= 0) throw Error("the process has exited");
    received += got;
  }
  return bytes;
}

}  // namespace hangscope
