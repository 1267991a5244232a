#include "rank_agent/launcher/doctor/child.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <thread>

#include "rank_agent/launcher/job.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope::doctor {

using namespace std::chrono_literals;

Child::Child(const std::function<int()>& run) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw Error("cannot open a socket ({}): raise `ulimit -n`", ErrnoText());
  line_ = UniqueFd(ends[0]);
  const UniqueFd theirs(ends[1]);
  pid_ = fork();
  if (pid_ < 0) throw Error("cannot start a process ({}): raise `ulimit -u`", ErrnoText());
  if (pid_ > 0) return;
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(theirs.Get(), fd);
  closefrom(STDERR_FILENO + 1);
  try {
    _exit(run());
  } catch (const std::exception& error) {
    WriteAll(STDERR_FILENO, error.what());
    _exit(kExitCannotRun);
  }
}

Child::Child(const std::vector<std::string>& command) : Child([&]() -> int { Exec(command); }) {}

Child::~Child() {
  shutdown(line_.Get(), SHUT_WR);
  Finish(5s);
  if (wait_status_) return;
  kill(pid_, SIGKILL);
  Finish(1s);  // One that is stuck in a driver does not even die.
}

std::string Child::LastLine() const {
  return std::string(Trim(Split(Trim(output_), '\n').back()));
}

void Child::Tell(std::string_view text) const {
  send(line_.Get(), text.data(), text.size(), MSG_NOSIGNAL);
}

bool Child::Read(Instant deadline) {
  constexpr size_t kMostBytes = 16 << 20;
  pollfd readable{line_.Get(), POLLIN, 0};
  if (output_.size() > kMostBytes || poll(&readable, 1, MillisecondsUntil(deadline)) <= 0)
    return false;
  char bytes[4096];
  const ssize_t got = read(line_.Get(), bytes, sizeof(bytes));
  output_.append(bytes, std::max<ssize_t>(got, 0));
  return got > 0;
}

bool Child::Await(std::string_view text, Duration patience) {
  const Instant deadline = Clock::now() + patience;
  while (output_.find(text) == output_.npos) {
    if (!Read(deadline)) return false;
  }
  return true;
}

std::optional<int> Child::Finish(Duration patience) {
  const Instant deadline = Clock::now() + patience;
  while (Read(deadline)) {
  }
  for (int status = 0; !wait_status_; std::this_thread::sleep_for(2ms)) {
    if (waitpid(pid_, &status, WNOHANG) == pid_) wait_status_ = status;
    if (Clock::now() >= deadline) break;
  }
  if (!wait_status_ || !WIFEXITED(*wait_status_)) return std::nullopt;
  return WEXITSTATUS(*wait_status_);
}

}  // namespace hangscope::doctor
