#include "rank_agent/probe/probe.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <string>
#include <utility>

#include "rank_agent/probe/dump_service.h"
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

  DumpService& Dumps() { return dumps_; }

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
    if (trusted && Parcel<char>::Send(socket_, 0, notes_)) {
      DumpRequest request{};
      for (int reply = -1;
           (reply = Parcel<DumpRequest>::Receive(socket_, request, MSG_WAITALL)) >= 0;) {
        dumps_.Answer(request, reply);
      }
    }
    close(socket_.exchange(-1));
    return trusted;
  }

  const SocketName agent_;
  std::mutex notes_mutex_;
  int notes_ = -1;
  size_t notes_size_ = 0;
  bool started_ = false;
  std::atomic<int> socket_ = -1;
  DumpService dumps_;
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

long long hangscope_probe_transfer_begin(int group, int peer, int is_send) {
  hangscope::probe::Probe* probe = hangscope::probe::instance;
  try {
    return probe == nullptr ? 0 : probe->Dumps().Transfers().Begin(group, peer, is_send != 0);
  } catch (const std::exception&) {
    return 0;
  }
}

void hangscope_probe_transfer_end(long long number) {
  if (hangscope::probe::Probe* probe = hangscope::probe::instance)
    probe->Dumps().Transfers().End(number);
}

void hangscope_probe_close() {
  if (hangscope::probe::Probe* probe = hangscope::probe::instance) probe->Dumps().Close();
}
