#include "rank_agent/probe/probe.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <utility>

#include "rank_agent/probe/torch_recorder.h"
#include "rank_agent/probe/wire.h"

namespace hangscope::probe {
namespace {

// Never destroyed, since its thread runs until the process ends.
class Probe {
 public:
  explicit Probe(const char* socket_name) : agent_(socket_name) {}

  int Note(const std::string& line) {
    const std::lock_guard lock(notes_mutex_);
    if (notes_ < 0) notes_ = memfd_create("hangscope-notes", MFD_CLOEXEC);
    if (notes_ < 0) return errno;
    if (notes_size_ + line.size() > kMaxNotesBytes) return EFBIG;
    const ssize_t written =
        pwrite(notes_, line.data(), line.size(), static_cast<off_t>(notes_size_));
    if (written != static_cast<ssize_t>(line.size())) return written < 0 ? errno : ENOSPC;
    notes_size_ += line.size();
    return std::exchange(started_, true) ? 0 : StartThread();
  }

  void Close() {
    // A dump stuck on a wedged device must not keep the rank from exiting.
    constexpr std::chrono::seconds kPatience{2};
    if (!closed_.exchange(true) && dumping_.try_lock_for(kPatience)) dumping_.unlock();
  }

  // In a forked child, whose copy of the socket would hide the rank's death from the agent.
  void CloseDescriptors() const {
    close(notes_);
    close(socket_);
  }

 private:
  int StartThread() {
    // The job's signals must go to the job's threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread{};
    const int failure = pthread_create(&thread, nullptr, &Probe::Run, this);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return failure != 0 ? failure : pthread_detach(thread);
  }

  static void* Run(void* self) {
    pthread_setname_np(pthread_self(), "hangscope");
    while (static_cast<Probe*>(self)->ServeOneAgent()) usleep(100'000);
    return nullptr;
  }

  // Returns whether another agent may follow.
  bool ServeOneAgent() {
    socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const bool connected = connect(socket_, agent_.Raw(), agent_.size) == 0;
    const uid_t owner = PeerOf(socket_).uid;
    const bool trusted = connected && (owner == geteuid() || owner == 0);
    if (trusted && Greet()) {
      DumpRequest request{};
      while (recv(socket_, &request, sizeof(request), MSG_WAITALL) == sizeof(request) &&
             Reply(request)) {
      }
    }
    close(socket_.exchange(-1));
    return trusted;
  }

  bool Greet() const {
    Greeting greeting;
    cmsghdr* header = CMSG_FIRSTHDR(&greeting.message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof(notes_));
    std::memcpy(CMSG_DATA(header), &notes_, sizeof(notes_));
    return sendmsg(socket_, &greeting.message, MSG_NOSIGNAL) == 1;
  }

  bool Reply(const DumpRequest& request) {
    const auto send_reply = [&](DumpStatus status, std::string_view bytes) {
      const DumpHeader header{status, bytes.size()};
      return SendAll({reinterpret_cast<const char*>(&header), sizeof(header)}) && SendAll(bytes);
    };
    try {
      std::unique_lock lock(dumping_);
      if (closed_) return send_reply(DumpStatus::kFailed, "the process is exiting");
      const auto dump =
          DumpRecorder({request.backend, strnlen(request.backend, sizeof(request.backend))});
      lock.unlock();
      return dump ? send_reply(DumpStatus::kDone, *dump) : send_reply(DumpStatus::kNoRecorder, "");
    } catch (const std::exception& error) {
      return send_reply(DumpStatus::kFailed, error.what());
    }
  }

  bool SendAll(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t sent =
          TEMP_FAILURE_RETRY(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
      if (sent < 0) return false;
      bytes.remove_prefix(sent);
    }
    return true;
  }

  const SocketName agent_;
  std::mutex notes_mutex_;
  int notes_ = -1;
  size_t notes_size_ = 0;
  bool started_ = false;
  std::atomic<int> socket_ = -1;
  std::timed_mutex dumping_;
  std::atomic<bool> closed_ = false;
};

std::atomic<Probe*> instance = nullptr;

void ForgetInChild() {
  if (const Probe* parents = instance.exchange(nullptr)) parents->CloseDescriptors();
}

Probe* Instance() {
  if (Probe* existing = instance) return existing;
  const char* socket_name = std::getenv(kSocketVariable);
  if (socket_name == nullptr) return nullptr;
  // Registered after torch has loaded, so it runs before torch's own destructors.
  [[maybe_unused]] static const int once =
      std::atexit(hangscope_probe_close) | pthread_atfork(nullptr, nullptr, ForgetInChild);
  auto* made = new Probe(socket_name);
  Probe* none = nullptr;
  if (!instance.compare_exchange_strong(none, made)) delete made;
  return instance;
}

}  // namespace
}  // namespace hangscope::probe

int hangscope_probe_note(const char* line) {
  try {
    hangscope::probe::Probe* probe = hangscope::probe::Instance();
    return probe == nullptr ? ENOTCONN : probe->Note(std::string(line) + '\n');
  } catch (const std::exception&) {
    return ENOMEM;
  }
}

void hangscope_probe_close() {
  if (hangscope::probe::Probe* probe = hangscope::probe::instance) probe->Close();
}
