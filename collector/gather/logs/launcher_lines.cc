#include "collector/gather/logs/launcher_lines.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

int32_t SignalNamed(std::string_view name) {
  for (int32_t number = 1; number < 32; ++number) {
    if (name == std::string("SIG") + sigabbrev_np(number) || name == sigdescr_np(number))
      return number;
  }
  return 0;
}

}  // namespace

// After an ending from which jobs are started again, this is the next attempt.
void LauncherLines::OnGoingOn(int64_t line) {
  course_.went_on.insert(line);
  if (!std::exchange(may_restart_, false)) return;
  course_.attempt_began = line;
  course_.cancelled_at = INT64_MAX;
  if (events_.cancellation && events_.cancellation->quote.file == file_)
    events_.cancellation.reset();
  std::erase_if(events_.troubles,
                [&](const auto& one) { return one.second.quotes.front().file == file_; });
}

void LauncherLines::Cancel(const std::string& reason, const LogLine& line) {
  if (!events_.cancellation || (events_.cancellation->reason.empty() && !reason.empty()))
    events_.cancellation = {reason, line.Quoted()};
  course_.cancelled_at = std::min(course_.cancelled_at, line.number);
}

// A rank that an earlier table has under another pid is of a later run, appended to the same file.
void LauncherLines::OnListed(const Exit& exit) {
  if (table_ends_.empty() || table_ends_.back() < course_.failed_at) table_ends_.emplace_back();
  table_ends_.back() = exit.quote.line;
  const Listing now{exit.pid, table_ends_.size() - 1};
  const Listing before =
      std::exchange(listings_.try_emplace({exit.node, exit.rank}, now).first->second, now);
  if (before.pid != now.pid && before.table != now.table)
    course_.attempt_began = std::max(course_.attempt_began, table_ends_[before.table] + 1);
}

bool LauncherLines::ReadLauncher(const LogLine& line, const Node& node) {
  const std::string_view body = line.body;
  Exit& listed = listed_[node];
  if (Has(body, "closing signal") || Has(body, "Terminating process")) {
    events_
        .ended_by_launcher[node][static_cast<int32_t>(NumberAfter(body, "process ").value_or(0))] =
        line.number;
  } else if (Has(body, "death signal")) {
    Cancel("", line);
  } else if (Has(body, "failed (exitcode")) {
    // Restarts go unannounced, but a launcher says this once for each attempt.
    int64_t& earlier = failed_at_[{node, NumberAfter(After(body, "."), " ").value_or(0)}];
    if (earlier > 0) course_.attempt_began = std::max(course_.attempt_began, earlier + 1);
    earlier = course_.failed_at = line.number;
    may_restart_ = true;
    events_.exits.push_back({.node = node,
                             .local_rank = SmallNumberAfter(body, "local_rank: "),
                             .pid = SmallNumberAfter(body, "(pid: "),
                             .code = SmallNumberAfter(body, "exitcode: "),
                             .quote = line.Quoted()});
  } else if (Has(body, "host      : ")) {
    may_restart_ = false;  // It has given up.
    listed = {.node = node, .host = std::string(Trim(After(body, "host      : ")))};
  } else if (Has(body, "rank      : ")) {
    listed.rank = SmallNumberAfter(body, "rank      : ");
    listed.local_rank = SmallNumberAfter(body, "local_rank: ");
  } else if (Has(body, "exitcode  : ") && listed.rank >= 0) {
    listed.code = SmallNumberAfter(body, "exitcode  : ");
    listed.pid = SmallNumberAfter(body, "(pid: ");
    listed.quote = line.Quoted();
    OnListed(listed);
    events_.exits.push_back(std::exchange(listed, {}));
  } else if (Has(body, "ProcessExitedException")) {
    const int32_t signal = SignalNamed(Trim(After(body, "with signal ")));
    events_.exits.push_back({.node = node,
                             .local_rank = SmallNumberAfter(body, ": process "),
                             .code = signal != 0 ? -signal : SmallNumberAfter(body, "exit code "),
                             .quote = line.Quoted()});
    events_.has_launcher = true;
    return false;  // It ends a traceback too.
  } else if (Has(body, "exits with return code = ") || Has(body, "terminated with code ")) {
    // DeepSpeed's and Lightning's, which give no global rank.
    events_.exits.push_back(
        {.node = node,
         .code = SmallNumberAfter(body, Has(body, "code = ") ? "code = " : "with code "),
         .quote = line.Quoted()});
  } else {
    return Has(body, "traceback : ");  // A copy of what the rank has printed itself.
  }
  return events_.has_launcher = true;
}

bool LauncherLines::ReadSlurm(const LogLine& line, const Node& node) {
  const std::string_view body = line.body;
  if (Has(body, "CANCELLED AT")) {
    // With no reason, it is scancel's doing, or srun's own after a task has failed.
    const std::string reason(Trim(After(body, "DUE TO ", "*,")));
    Cancel(reason, line);
    may_restart_ |= !reason.empty() && reason != "TIME LIMIT";
    return true;
  }
  if (Has(body, "oom_kill event") || Has(body, "oom-kill event")) {
    events_.exits.push_back(
        {.node = node, .code = -SIGKILL, .out_of_memory = true, .quote = line.Quoted()});
    return true;
  }
  if (!Has(body, "srun: error")) return false;
  if (const std::string dead(Trim(After(body, "Node failure on "))); !dead.empty())
    events_.troubles[dead] = {HostTrouble::kNodeFailure, dead, {}, {line.Quoted()}};
  // "srun: error: HOST: tasks 2-3: Aborted (core dumped)"
  const std::string host(After(body, "srun: error: ", ":"));
  const std::string_view tasks = After(After(body, ": task"), " ", ":");
  const std::string_view how = Trim(After(After(body, ": task"), ": ", "("));
  if (how == "Out Of Memory")
    events_.troubles[host] = {HostTrouble::kOutOfMemory, host, {}, {line.Quoted()}};
  const int32_t code =
      Has(how, "exit code") ? SmallNumberAfter(how, "exit code ") : -SignalNamed(how);
  try {
    for (const Rank task : RankSet::Parse(tasks).FirstFew(1024).ToVector()) {
      if (events_.exits.size() < 2 * LogEvents::kMostSpeakers)
        events_.exits.push_back(
            {.node = node, .task = task, .host = host, .code = code, .quote = line.Quoted()});
    }
  } catch (const Error&) {
    // It is about something else than tasks.
  }
  return true;
}

}  // namespace hangscope
