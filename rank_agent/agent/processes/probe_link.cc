#include "rank_agent/agent/processes/probe_link.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cstring>
#include <thread>

#include "rank_agent/agent/collectives/torch_recorder.h"
#include "rank_agent/agent/processes/shared_memory.h"
#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/ipc/unix_socket.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {

ProbeLink::ProbeLink(UniqueFd socket)
    : socket_(std::move(socket)), pid_(probe::PeerOf(socket_.Get()).pid) {}

ProbeNotes ProbeLink::Notes() {
  const std::lock_guard lock(notes_mutex_);
  ReadNewNotes();
  return notes_;
}

void ProbeLink::ReadNewNotes() {
  if (char greeting = 0; !notes_file_) {
    notes_file_ = UniqueFd(probe::Parcel<char>::Receive(socket_.Get(), greeting, MSG_DONTWAIT));
    foreign_ = notes_file_ && greeting != probe::kGreeting;
    if (!foreign_) logs_ = MapSealed<probe::SharedLogs>(notes_file_.Get());
  }
  struct stat file {};
  if (!notes_file_ || foreign_ || fstat(notes_file_.Get(), &file) != 0 ||
      file.st_size <= notes_read_)
    return;
  std::string fresh(std::min<size_t>(file.st_size - notes_read_, probe::kMaxNotesBytes), '\0');
  if (pread(notes_file_.Get(), fresh.data(), fresh.size(), notes_read_) <= 0) return;
  auto lines = Split(fresh, '\n');
  lines.pop_back();  // Empty, or still being written.
  for (const std::string_view line : lines) {
    notes_read_ += std::ssize(line) + 1;
    notes_.Apply(line, pid_);
  }
}

const probe::SharedLogs& ProbeLink::Logs() {
  static probe::SharedLogs none;  // Not const, or the program's file would hold it.
  const std::lock_guard lock(notes_mutex_);
  return logs_ ? *logs_ : none;
}

void ProbeLink::OnReadable() {
  const std::lock_guard lock(notes_mutex_);
  ReadNewNotes();  // It takes the greeting, which must not be mistaken for an announcement.
  char bytes[16];
  const ssize_t got = recv(socket_.Get(), bytes, sizeof(bytes), MSG_DONTWAIT);
  closed_ = got == 0 || (got < 0 && errno != EAGAIN);
  if (!closed_) return;
  wait_status_ = ReadStat(pid_).value_or(ProcessStat{}).wait_status;
  ReadNewNotes();
  if (!wait_status_ && notes_.exit_code) wait_status_ = W_EXITCODE(*notes_.exit_code, 0);
}

void ProbeLink::Release() {
  if (const auto ending = Noted(&ProbeNotes::ending);
      !ending || !ending->announced || std::exchange(released_, true))
    return;
  try {
    Request(probe::RequestKind::kRelease, "");
  } catch (const Error&) {
    // It goes on by itself after a while.
  }
}

std::map<std::string, ProbeLink::Recorder> ProbeLink::Recorders() {
  const std::lock_guard lock(notes_mutex_);
  for (const auto& [backend, address] : notes_.recorders) {
    if (recorders_.contains(backend)) continue;
    std::packaged_task search([pid = pid_, backend = backend, address = address] {
      return std::make_shared<const TorchRecorder>(pid, backend, address);
    });
    recorders_[backend] = search.get_future();
    std::thread(std::move(search)).detach();
  }
  return recorders_;
}

std::optional<uint64_t> ProbeLink::Progress() {
  uint64_t progress = Logs().transfers.rows.Count();
  for (const auto& [backend, recorder] : Recorders()) {
    try {
      if (recorder.wait_for(Duration(0)) != std::future_status::ready) return std::nullopt;
      progress += recorder.get()->Progress();
    } catch (const Error&) {
      return std::nullopt;
    }
  }
  const std::lock_guard lock(notes_mutex_);
  return progress + (notes_.nccl ? notes_.nccl->Progress() : 0);
}

UniqueFd ProbeLink::Request(probe::RequestKind kind, const std::string& name,
                            std::string_view arguments) const {
  // A few dozen requests. Unread descriptors count against a limit that the job's own share.
  constexpr int kMostUnreadBytes = 32 << 10;
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw Error("its agent cannot open a socket ({})", ErrnoText());
  }
  UniqueFd reply(ends[0]);
  const UniqueFd probes_end(ends[1]);
  if (!arguments.empty()) send(reply.Get(), arguments.data(), arguments.size(), MSG_DONTWAIT);
  probe::AgentRequest request{kind};
  name.copy(request.name, sizeof(request.name) - 1);
  int unread = 0;
  ioctl(socket_.Get(), SIOCOUTQ, &unread);
  if (foreign_ || unread > kMostUnreadBytes ||
      !probe::Parcel<probe::AgentRequest>::Send(socket_.Get(), request, probes_end.Get())) {
    ThrowIfStopped(pid_);
    throw Error("its probe {}",
                foreign_ ? "is from another version of hangscope" : "takes no requests");
  }
  return reply;
}

ProbeCall ProbeLink::Call(const std::string& handler, const Arguments& arguments,
                          std::string subject) const {
  std::string words;
  for (const auto& [key, value] : arguments) words += fmt::format("{1}{0}{2}{0}", '\0', key, value);
  return {Request(probe::RequestKind::kHandler, handler, words), pid_, std::move(subject)};
}

ProbeCall ProbeLink::HandlerNames() const {
  return {Request(probe::RequestKind::kHandlerNames, ""), pid_, "its probe"};
}

}  // namespace hangscope
