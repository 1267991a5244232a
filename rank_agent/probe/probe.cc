#include "rank_agent/probe/probe.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "rank_agent/ipc/rows.h"
#include "rank_agent/probe/hooks.h"
#include "rank_agent/probe/last_words.h"

namespace hangscope::probe {
namespace {

constexpr std::chrono::seconds kLongestHold{2};

std::atomic<Probe*> instance = nullptr;

// In place of what was there, since the job's threads write to it without a lock.
SharedLogs* MapLogs(SharedLogs* place, int file) {
  const int flags =
      (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (place == nullptr ? 0 : MAP_FIXED);
  return static_cast<SharedLogs*>(
      mmap(place, sizeof(SharedLogs), PROT_READ | PROT_WRITE, flags, file, 0));
}

void AnnounceAndWait(std::string_view note) {
  if (Probe* probe = instance) {
    probe->Announce(note);
    probe->WaitForRelease();
  }
}

}  // namespace

Probe* Probe::Existing() {
  return instance;
}

Probe::Probe() : logs_(MapLogs(nullptr, -1)) {
  if (logs_ == MAP_FAILED) throw std::bad_alloc();
}

Probe& Probe::Made() {
  if (Probe* existing = instance) return *existing;
  [[maybe_unused]] static const int once =
      on_exit(OnExit, nullptr) | pthread_atfork(nullptr, nullptr, ForgetInChild);
  auto* made = new Probe;
  if (Probe* none = nullptr; !instance.compare_exchange_strong(none, made)) delete made;
  return *instance;
}

Probe* Probe::Connected() {
  if (Probe* existing = instance; existing != nullptr && existing->notes_ >= 0) return existing;
  const char* socket_name = std::getenv(kSocketVariable);
  if (socket_name == nullptr) return nullptr;
  Made().Open(socket_name);
  return instance;
}

int Probe::Join(const char* socket_name) {
  Probe& probe = Made();
  if (const int failure = probe.Open(socket_name)) return failure;
  // So that a request made right after hangscope_start finds us.
  for (int naps = 0; naps < 1000 && !probe.greeted_ && !probe.released_; ++naps) usleep(1000);
  return 0;
}

// A parent that is waiting may take the status before the agent can read it.
void Probe::OnExit(int status, void*) {
  if (Probe* probe = instance; probe != nullptr && probe->notes_ >= 0) {
    char note[32];
    const int size = std::snprintf(note, sizeof(note), "{\"exit_code\":%d}\n", status & 0xff);
    [[maybe_unused]] const ssize_t written = write(probe->notes_, note, size);
  }
  hangscope_probe_close();
}

// A child's copy of the socket would hide the rank's death from the agent.
void Probe::ForgetInChild() {
  range_flag = kRangesOff;
  if (const Probe* parents = instance.exchange(nullptr)) {
    close(parents->notes_);
    close(parents->socket_);
  }
}

int Probe::Note(const std::string& line) {
  const std::lock_guard lock(notes_mutex_);
  if (notes_ < 0) return ENOTCONN;
  // However many groups it has made, there is room for how it ends.
  const size_t room = kMaxNotesBytes - (line.starts_with("{\"ending_ns\"") ? 0 : 1 << 20);
  if (notes_size_ + line.size() > room) return EFBIG;
  const ssize_t written = write(notes_, line.data(), line.size());
  if (written != static_cast<ssize_t>(line.size())) return written < 0 ? errno : ENOSPC;
  notes_size_ += line.size();
  Wake();
  return 0;
}

void Probe::Wake() const {
  if (greeted_) send(socket_, "!", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Probe::Announce(std::string_view note) {
  if (write(notes_, note.data(), note.size()) < 0) return;
  Clock::time_point never;
  held_until_.compare_exchange_strong(never, Clock::now() + kLongestHold);
  Wake();
}

void Probe::WaitForRelease() const {
  constexpr timespec kNap{0, 2'000'000};
  while (!released_ && Clock::now() < held_until_.load()) nanosleep(&kNap, nullptr);
}

void Probe::ReportProgress(int64_t step) {
  logs_->reported_ns.store(WallNs(), std::memory_order_relaxed);
  logs_->step.store(step, std::memory_order_relaxed);
  logs_->reports.fetch_add(1, std::memory_order_release);
}

void Probe::ExpectPause(double seconds) {
  constexpr double kLongest = 1e9;
  const auto now = std::chrono::nanoseconds(Clock::now().time_since_epoch());
  const auto end_ns =
      now.count() + static_cast<int64_t>(1e9 * (seconds > 0 ? std::min(seconds, kLongest) : 0));
  logs_->pause_end_ns = end_ns;
}

int Probe::Open(const char* socket_name) {
  const std::lock_guard lock(notes_mutex_);
  if (notes_ >= 0) return 0;
  if (!ThreadHasEnded()) return EBUSY;
  const int notes = memfd_create("hangscope-notes", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  // A signal handler appends too, without the mutex.
  if (notes < 0 || ftruncate(notes, sizeof(SharedLogs)) != 0 ||
      fcntl(notes, F_ADD_SEALS, F_SEAL_SHRINK) != 0 || fcntl(notes, F_SETFL, O_APPEND) != 0 ||
      write(notes, kept_notes_.data(), kept_notes_.size()) != std::ssize(kept_notes_) ||
      MapLogs(logs_, notes) == MAP_FAILED) {
    const int failure = errno;
    close(notes);
    return failure;
  }
  notes_ = notes;
  agent_ = SocketName(socket_name);
  released_ = false;
  held_until_ = Clock::time_point();
  WatchFatalSignals(AnnounceAndWait);
  // The job's signals must go to the job's threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int failure = pthread_create(&thread, nullptr, &Probe::Run, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (failure == 0) thread_ = thread;
  return failure;
}

void Probe::Close() {
  const std::lock_guard lock(notes_mutex_);
  if (notes_ < 0) return;
  UnwatchFatalSignals();
  shutdown(socket_, SHUT_RDWR);
  if (ThreadHasEnded()) close(socket_.exchange(-1));
  MapLogs(logs_, -1);
  kept_notes_.resize(notes_size_);
  kept_notes_.resize(
      std::max<ssize_t>(pread(notes_, kept_notes_.data(), notes_size_, sizeof(SharedLogs)), 0));
  close(notes_.exchange(-1));
}

// It ends when it finds no agent, unless it is in the middle of a reply.
bool Probe::ThreadHasEnded() {
  const timespec deadline{.tv_sec = time(nullptr) + 3};
  if (thread_ && pthread_timedjoin_np(*thread_, nullptr, &deadline) == 0) thread_.reset();
  return !thread_;
}

void* Probe::Run(void* self) {
  pthread_setname_np(pthread_self(), "hangscope");
  while (static_cast<Probe*>(self)->ServeOneAgent()) usleep(100'000);
  static_cast<Probe*>(self)->released_ = true;
  return nullptr;
}

bool Probe::ServeOneAgent() {
  // The number stays ours between agents, or Wake could write to a file that the job has opened.
  const int fresh = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (int none = -1; !socket_.compare_exchange_strong(none, fresh)) {
    dup3(fresh, socket_, O_CLOEXEC);
    close(fresh);
  }
  const bool connected = connect(socket_, agent_.Raw(), agent_.size) == 0;
  const uid_t owner = PeerOf(socket_).uid;
  const bool trusted = connected && (owner == geteuid() || owner == 0);
  if (trusted && Parcel<char>::Send(socket_, kGreeting, notes_)) {
    greeted_ = true;
    Wake();  // For what was noted meanwhile.
    AgentRequest request{};
    for (int reply = -1;
         (reply = Parcel<AgentRequest>::Receive(socket_, request, MSG_WAITALL)) >= 0;) {
      if (request.kind == RequestKind::kRelease) released_ = true;
      requests_.Answer(request, Reply(reply));
    }
  }
  greeted_ = false;
  shutdown(socket_, SHUT_RDWR);
  return trusted;
}

}  // namespace hangscope::probe
