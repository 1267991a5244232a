#include "rank_agent/agent/probe_link.h"

#include <poll.h>
#include <sys/stat.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "rank_agent/inspect/process.h"
#include "schemas/error.h"
#include "schemas/messages.h"
#include "schemas/text.h"

namespace hangscope {
namespace {

constexpr std::string_view kLate = "its flight recorder did not answer in time";

UniqueFd ReceiveDescriptor(int socket) {
  probe::Greeting greeting;
  if (recvmsg(socket, &greeting.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != 1) return {};
  const cmsghdr* header = CMSG_FIRSTHDR(&greeting.message);
  int fd = -1;
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
  }
  return UniqueFd(fd);
}

void Apply(const nlohmann::json& note, ProbeNotes& notes) {
  const RankClaim claim{note.at("rank"), note.at("world_size")};
  if (claim.rank < 0 || claim.rank >= claim.world_size || claim.world_size > kRankLimit) return;
  notes.claim = claim;
  notes.recording = note.at("recording");
  for (const auto& backend : note.at("backends")) notes.backends.insert(backend);
  const auto [entry, first_of_its_name] = notes.groups.try_emplace(note.at("group"));
  KnownGroup& group = entry->second = {};
  if (!first_of_its_name) group.remade_ns = note.at("began_ns");
  for (const auto& run : note.at("members")) {
    const Rank last = std::min(run.at(1).get<Rank>(), kRankLimit - 1);
    for (Rank rank = std::max(run.at(0).get<Rank>(), 0); rank <= last; ++rank)
      group.members.push_back(rank);
  }
}

}  // namespace

ProbeLink::ProbeLink(UniqueFd socket)
    : socket_(std::move(socket)), pid_(probe::PeerOf(socket_.Get()).pid) {}

std::optional<RankClaim> ProbeLink::Claim() {
  const std::lock_guard lock(notes_mutex_);
  ReadNewNotes();
  return notes_.claim;
}

ProbeNotes ProbeLink::Notes() {
  const std::lock_guard lock(notes_mutex_);
  ReadNewNotes();
  return notes_;
}

void ProbeLink::ReadNewNotes() {
  if (!notes_file_) notes_file_ = ReceiveDescriptor(socket_.Get());
  struct stat file {};
  if (!notes_file_ || fstat(notes_file_.Get(), &file) != 0 || file.st_size <= notes_read_) return;
  std::string fresh(std::min<size_t>(file.st_size - notes_read_, probe::kMaxNotesBytes), '\0');
  if (pread(notes_file_.Get(), fresh.data(), fresh.size(), notes_read_) <= 0) return;
  auto lines = Split(fresh, '\n');
  lines.pop_back();  // Empty, or still being written.
  for (const std::string_view line : lines) {
    notes_read_ += std::ssize(line) + 1;
    try {
      Apply(nlohmann::json::parse(line), notes_);
    } catch (const nlohmann::json::exception&) {
      // The group's members then show as unknown.
    }
  }
}

std::optional<std::string> ProbeLink::DumpRecorder(const std::string& backend, Instant deadline) {
  const std::unique_lock lock(dump_mutex_, deadline);
  if (!lock) throw Error("{}", kLate);
  // One request at a time, so that none pile up for a rank that is stuck and later resumes.
  if (reply_due_) TakeReply(deadline);
  probe::DumpRequest request{};
  backend.copy(request.backend, sizeof(request.backend) - 1);
  if (send(socket_.Get(), &request, sizeof(request), MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
    throw Error("the process has exited");
  }
  reply_due_ = true;
  auto [status, bytes] = TakeReply(deadline);
  if (status == probe::DumpStatus::kNoRecorder) return std::nullopt;
  if (status == probe::DumpStatus::kDone) return std::move(bytes);
  throw Error("its flight recorder cannot be read: {}", Split(bytes, '\n').front());
}

std::pair<probe::DumpStatus, std::string> ProbeLink::TakeReply(Instant deadline) {
  probe::DumpHeader header{};
  Receive(sizeof(header), deadline);
  std::memcpy(&header, received_.data(), sizeof(header));
  if (header.size > kMaxPartBytes) {
    throw Error("its dump is over {} MiB: lower TORCH_FR_BUFFER_SIZE", kMaxPartBytes >> 20);
  }
  Receive(sizeof(header) + header.size, deadline);
  reply_due_ = false;
  return {header.status, std::exchange(received_, {}).erase(0, sizeof(header))};
}

void ProbeLink::Receive(size_t size, Instant deadline) {
  constexpr int kLookAgainMs = 100;
  char block[1 << 16];
  while (received_.size() < size) {
    pollfd socket{socket_.Get(), POLLIN, 0};
    if (poll(&socket, 1, std::min(MillisecondsUntil(deadline), kLookAgainMs)) <= 0) {
      const auto stat = ReadStat(pid_);
      if (stat && stat->Stopped())
        throw Error("the process is stopped, so it cannot give its records");
      if (Clock::now() >= deadline) throw Error("{}", kLate);
      continue;
    }
    const ssize_t got = recv(socket_.Get(), block, sizeof(block), 0);
    if (got <= 0) throw Error("the process has exited");
    received_.append(block, got);
  }
}

}  // namespace hangscope
