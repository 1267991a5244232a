#include "rank_agent/probe/sidecar.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <climits>
#include <csignal>
#include <system_error>
#include <utility>

#include "rank_agent/ipc/sidecar_line.h"
#include "rank_agent/probe/probe.h"
#include "rank_agent/probe/switches.h"

namespace hangscope::probe {
namespace {

constexpr int kPatienceMs = 30'000;

std::mutex mutex;
int line = -1;
pid_t reader = 0;  // whom we have given leave to read us

// A child's copy of the line would hide this process's death.
void ForgetInChild() {
  new (&mutex) std::mutex;
  if (line >= 0) close(std::exchange(line, -1));
  if (reader != 0) prctl(PR_SET_PTRACER, reader);  // For DataLoader workers.
}

// Off the numbers that the sidecar's descriptors are to have.
int CopyHigh(int fd) {
  return fcntl(fd, F_DUPFD_CLOEXEC, kSidecarStderrFd + 1);
}

std::string ProgramPath() {
  Dl_info library{};
  char path[PATH_MAX] = "";
  if (dladdr(&line, &library) == 0 || realpath(library.dli_fname, path) == nullptr) return "";
  const std::string_view file = path;
  return std::string(file.substr(0, file.rfind('/'))) + "/../bin/hangscope";
}

// Opens `line`. Returns 0, or an errno value.
int Spawn(std::vector<std::string> command, pid_t& child) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  const int jobs_stderr = CopyHigh(STDERR_FILENO);
  int ends[2];
  int failure = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? 0 : errno;
  if (failure == 0) {
    line = CopyHigh(ends[0]);
    const int theirs = CopyHigh(ends[1]);
    for (const int end : ends) close(end);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, theirs, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&files, theirs, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&files, jobs_stderr < 0 ? STDOUT_FILENO : jobs_stderr,
                                     kSidecarStderrFd);
    // A session of its own, since torchrun ends a rank by killing its process group.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    failure = line < 0 || theirs < 0
                  ? EMFILE
                  : posix_spawn(&child, words[0], &files, &attributes, words.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(theirs);
  }
  close(jobs_stderr);
  return failure;
}

// Returns false at the line's end, and when the sidecar has been silent for too long.
bool ReadMore(std::string& heard) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::milliseconds(kPatienceMs);
  pollfd readable{line, POLLIN, 0};
  // In steps, since a profiler's signals could restart one long wait for ever.
  while (poll(&readable, 1, 100) <= 0 && Clock::now() < deadline) {
  }
  char bytes[512];
  const ssize_t got = recv(line, bytes, sizeof(bytes), MSG_DONTWAIT);
  heard.append(bytes, std::max<ssize_t>(got, 0));
  return got > 0;
}

void Dismiss() {
  if (line < 0) return;
  send(line, "!", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
  for (std::string ignored; ReadMore(ignored);) {
  }
  close(std::exchange(line, -1));
  // The kernel forgets our leave now, and a call to withdraw it could undo one of MPI's.
  reader = 0;
  if (Probe* probe = Probe::Existing()) probe->Close();
}

int Fail(int code, const std::string& doing, std::string& remarks) {
  if (remarks.empty())
    remarks = "hangscope: " + doing + " (" + std::generic_category().message(code) + ")\n";
  if (line >= 0) close(std::exchange(line, -1));
  return code;
}

int Launch(const std::vector<std::string>& command, std::string& remarks) {
  pid_t child = 0;
  if (const int failure = Spawn(command, child))
    return Fail(failure, "cannot run " + command[0], remarks);
  std::string heard;
  const auto complete = [&] {
    const size_t end = heard.find('\0');
    return end != heard.npos && heard.size() - end > sizeof(SidecarReady);
  };
  while (!complete() && ReadMore(heard)) {
  }
  // It forks and exits at once, so that the job never has a child that it did not make.
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, heard.empty() ? WNOHANG : 0));
  remarks = heard.substr(0, heard.find('\0'));
  if (!complete()) {
    const bool bad_option = WIFEXITED(status) && WEXITSTATUS(status) == 2;
    return Fail(bad_option ? EINVAL : EIO, command[0] + " did not start", remarks);
  }
  SidecarReady ready{};
  std::memcpy(&ready, &heard[remarks.size() + 1], sizeof(ready));
  // A process can name only one reader, and Open MPI names everybody for its shared memory.
  if (!ready.may_read) prctl(PR_SET_PTRACER, reader = ready.pid);
  const int failure = Probe::Join(ready.agent_socket);
  if (failure == 0) return 0;
  Dismiss();
  return Fail(failure, "cannot connect this process to its agent", remarks);
}

}  // namespace

int StartSidecar(const char* const* options, std::string& remarks) {
  if (!Disabled()) remarks = "hangscope: " + std::string(kUnclearDisable) + "\n";
  if (Disabled().value_or(true)) return ECANCELED;
  if (std::getenv(kSocketVariable) != nullptr) {
    Probe::Connected();
    return 0;
  }
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, ForgetInChild);
  const std::lock_guard lock(mutex);
  pollfd killed{line, POLLIN, 0};
  if (line >= 0 && poll(&killed, 1, 0) <= 0) return 0;
  Dismiss();

  std::vector<std::string> command = {ProgramPath(), "--beside=" + std::to_string(getpid())};
  for (; options != nullptr && *options != nullptr; ++options) {
    const std::string& option = command.emplace_back(*options);
    if (!option.starts_with("--") || option == "--")
      return Fail(EINVAL, "write each option as --name=value", remarks);
  }
  return Launch(command, remarks);
}

void StopSidecar() {
  const std::lock_guard lock(mutex);
  Dismiss();
}

}  // namespace hangscope::probe
