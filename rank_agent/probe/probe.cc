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
#include <mutex>
#include <string>
#include <utility>

#include "rank_agent/probe/dump_service.h"
#include "rank_agent/probe/last_words.h"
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
    // A signal handler appends too, without the mutex.
    if (notes_ < 0 || fcntl(notes_, F_SETFL, O_APPEND) != 0) return errno;
    if (notes_size_ + line.size() > kMaxNotesBytes) return EFBIG;
    const ssize_t written = write(notes_, line.data(), line.size());
    if (written != static_cast<ssize_t>(line.size())) return written < 0 ? errno : ENOSPC;
    notes_size_ += line.size();
    return std::exchange(started_, true) ? 0 : StartThread();
  }

  // These two are async-signal-safe.
  void Announce(std::string_view note) {
    if (write(notes_, note.data(), note.size()) < 0) return;
    Clock::time_point never;
    held_until_.compare_exchange_strong(never, Clock::now() + kLongestHold);
    if (greeted_) send(socket_, "!", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  void WaitForRelease() const {
    constexpr timespec kNap{0, 2'000'000};
    while (!released_ && Clock::now() < held_until_.load()) nanosleep(&kNap, nullptr);
  }

  DumpService& Dumps() { return dumps_; }

  // In a forked child, whose copy of the socket would hide the rank's death from the agent.
  void CloseDescriptors() const {
    close(notes_);
    close(socket_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kLongestHold{2};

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
    static_cast<Probe*>(self)->released_ = true;
    return nullptr;
  }

  // Returns whether another agent may follow.
  bool ServeOneAgent() {
    socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const bool connected = connect(socket_, agent_.Raw(), agent_.size) == 0;
    const uid_t owner = PeerOf(socket_).uid;
    const bool trusted = connected && (owner == geteuid() || owner == 0);
    if (trusted && Parcel<char>::Send(socket_, 0, notes_)) {
      greeted_ = true;
      DumpRequest request{};
      for (int reply = -1;
           (reply = Parcel<DumpRequest>::Receive(socket_, request, MSG_WAITALL)) >= 0;) {
        if (request.kind != DumpKind::kRelease) {
          dumps_.Answer(request, reply);
        } else {
          released_ = true;
          close(reply);
        }
      }
    }
    greeted_ = false;
    close(socket_.exchange(-1));
    return trusted;
  }

  const SocketName agent_;
  std::mutex notes_mutex_;
  int notes_ = -1;
  size_t notes_size_ = 0;
  bool started_ = false;
  std::atomic<int> socket_ = -1;
  std::atomic<bool> greeted_ = false;
  std::atomic<bool> released_ = false;
  std::atomic<Clock::time_point> held_until_;
  DumpService dumps_;
};

std::atomic<Probe*> instance = nullptr;

void ForgetInChild() {
  if (const Probe* parents = instance.exchange(nullptr)) parents->CloseDescriptors();
}

void AnnounceAndWait(std::string_view note) {
  if (Probe* probe = instance) {
    probe->Announce(note);
    probe->WaitForRelease();
  }
}

Probe* Instance() {
  if (Probe* existing = instance) return existing;
  const char* socket_name = std::getenv(kSocketVariable);
  if (socket_name == nullptr) return nullptr;
  // Registered after torch has loaded, so it runs before torch's own destructors.
  [[maybe_unused]] static const int once =
      std::atexit(hangscope_probe_close) | pthread_atfork(nullptr, nullptr, ForgetInChild);
  WatchFatalSignals(AnnounceAndWait);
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

void hangscope_probe_announce() {
  if (hangscope::probe::Probe* probe = hangscope::probe::instance) probe->Announce("");
}

void hangscope_probe_close() {
  if (hangscope::probe::Probe* probe = hangscope::probe::instance) {
    probe->WaitForRelease();
    probe->Dumps().Close();
  }
}
