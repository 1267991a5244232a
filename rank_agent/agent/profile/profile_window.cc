#include "rank_agent/agent/profile/profile_window.h"

#include "schemas/base/error.h"
#include "schemas/base/system.h"

namespace hangscope {

using namespace std::chrono_literals;

ProfileWindow::ProfileWindow(const LocalRank& its_rank, const ProfileQuery& its_query,
                             Answer& its_answer)
    : rank(its_rank),
      query(its_query),
      start(its_answer.Time().FromBrokerNs(query.start_ns)),
      end(start + std::chrono::nanoseconds(query.duration_ns)),
      // The samples must still have time to travel.
      deadline(end + (its_answer.Deadline() - end) * 3 / 4),
      profile{.rank = rank.number,
              .host = HostName(),
              .pid = rank.info.pid,
              .clock = its_answer.Time().WallOffset()},
      answer_(its_answer),
      start_wall_ns_(query.start_ns + profile.clock.offset_ns) {}

bool ProfileWindow::SleepUntil(Instant time) const {
  time = std::min(time, end);
  do {
    if (!answer_.SleepUntil(rank_gone ? start : std::min(time, Clock::now() + 250ms))) return false;
  } while (!rank_gone && Clock::now() < time);
  return true;
}

ProbeCall ProfileWindow::Start(const std::string& handler, std::string subject,
                               ProbeLink::Arguments arguments) const {
  if (!rank.probe) throw Error("{} needs our probe in the process, which has none yet", subject);
  arguments["start_ns"] = std::to_string(start_wall_ns_);
  arguments["end_ns"] = std::to_string(start_wall_ns_ + query.duration_ns);
  return rank.probe->Call(handler, arguments, std::move(subject));
}

uint32_t ProfileWindow::Name(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = names_.try_emplace(name, profile.names.size());
  if (added) profile.names.push_back(name);
  return entry->second;
}

void ProfileWindow::Note(std::string note) {
  const std::lock_guard lock(mutex_);
  profile.notes.push_back(std::move(note));
}

}  // namespace hangscope
