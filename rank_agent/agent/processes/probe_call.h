// The agent's end of one request to a probe. Destroying it ends whatever the request set going.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "rank_agent/ipc/wire.h"
#include "schemas/base/clock.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {

class ProbeCall {
 public:
  // `subject` is what errors call it, such as "its flight recorder".
  ProbeCall(UniqueFd socket, pid_t pid, std::string subject)
      : socket_(std::move(socket)), pid_(pid), subject_(std::move(subject)) {}

  // Asks for the result now.
  void Stop() const;
  // Whether a piece has begun to arrive.
  bool Ready() const;
  // The next piece, or nothing after the last. These two throw Error.
  std::optional<std::string> Next(Instant deadline);
  // All that is left, or nothing if the probe has no such recorder or handler.
  std::optional<std::string> Rest(Instant deadline, size_t limit);

  bool Unknown() const { return status_ == probe::ReplyStatus::kUnknown; }

 private:
  std::string Receive(size_t size, Instant deadline) const;

  UniqueFd socket_;
  pid_t pid_;
  std::string subject_;
  probe::ReplyStatus status_ = probe::ReplyStatus::kMore;
};

// Throws the Error that explains why a stopped process gives no answer.
void ThrowIfStopped(pid_t pid);

}  // namespace hangscope
