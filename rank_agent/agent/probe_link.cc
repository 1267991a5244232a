#include "rank_agent/agent/probe_link.h"

#include <poll.h>
#include <sys/stat.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "rank_agent/inspect/access.h"
#include "schemas/error.h"
#include "schemas/messages.h"
#include "schemas/text.h"

namespace hangscope {
namespace {

std::vector<Rank> ExpandRuns(const nlohmann::json& runs) {
  std::vector<Rank> ranks;
  for (const auto& run : runs) {
    const Rank last = std::min(run.at(1).get<Rank>(), kRankLimit - 1);
    for (Rank rank = std::max(run.at(0).get<Rank>(), 0); rank <= last; ++rank)
      ranks.push_back(rank);
  }
  return ranks;
}

void ThrowIfStopped(pid_t pid) {
  const auto stat = ReadStat(pid);
  if (stat && stat->Stopped() && !PausedByUs(pid, *stat))
    throw Error("the process is stopped, so it cannot give its records");
}

void Apply(const nlohmann::json& note, ProbeNotes& notes) {
  if (note.contains("making")) {
    notes.making = RankSet::Of(ExpandRuns(note.at("making")));
    return;
  }
  notes.group_names.push_back(note.at("group"));
  const RankClaim claim{note.at("rank"), note.at("world_size")};
  if (claim.rank < 0 || claim.rank >= claim.world_size || claim.world_size > kRankLimit) return;
  notes.claim = claim;
  notes.recording = note.at("recording");
  for (const auto& backend : note.at("backends")) notes.backends.insert(backend);
  const auto [entry, first_of_its_name] = notes.groups.try_emplace(note.at("group"));
  KnownGroup& group = entry->second = {};
  if (!first_of_its_name) group.remade_ns = note.at("began_ns");
  group.members = ExpandRuns(note.at("members"));
  group.description = note.at("description");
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
  if (char greeting = 0; !notes_file_) {
    notes_file_ = UniqueFd(probe::Parcel<char>::Receive(socket_.Get(), greeting, MSG_DONTWAIT));
  }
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

std::optional<std::string> ProbeLink::Dump(probe::DumpKind kind, const std::string& backend,
                                           Instant deadline) const {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw Error("its agent cannot open a socket ({})", ErrnoText());
  }
  const UniqueFd reply(ends[0]);
  probe::DumpRequest request{kind};
  backend.copy(request.backend, sizeof(request.backend) - 1);
  if (!probe::Parcel<probe::DumpRequest>::Send(socket_.Get(), request, UniqueFd(ends[1]).Get())) {
    ThrowIfStopped(pid_);
    throw Error("its probe takes no requests");
  }

  probe::DumpHeader header{};
  std::memcpy(&header, Receive(reply, sizeof(header), deadline).data(), sizeof(header));
  if (header.size > kMaxPartBytes) {
    throw Error("its dump is over {} MiB: lower TORCH_FR_BUFFER_SIZE", kMaxPartBytes >> 20);
  }
  std::string bytes = Receive(reply, header.size, deadline);
  if (header.status == probe::DumpStatus::kNoRecorder) return std::nullopt;
  if (header.status == probe::DumpStatus::kDone) return bytes;
  throw Error("its flight recorder cannot be read: {}", Split(bytes, '\n').front());
}

std::string ProbeLink::Receive(const UniqueFd& reply, size_t size, Instant deadline) const {
  constexpr int kLookAgainMs = 100;
  std::string bytes(size, '\0');
  for (size_t received = 0; received < size;) {
    pollfd readable{reply.Get(), POLLIN, 0};
    if (poll(&readable, 1, std::min(MillisecondsUntil(deadline), kLookAgainMs)) <= 0) {
      ThrowIfStopped(pid_);
      if (Clock::now() >= deadline) throw Error("its flight recorder did not answer in time");
      continue;
    }
    const ssize_t got = recv(reply.Get(), &bytes[received], size - received, 0);
    if (got <= 0) throw Error("the process has exited");
    received += got;
  }
  return bytes;
}

}  // namespace hangscope
