#include "collector/gather/logs/saved_logs.h"

#include <algorithm>
#include <array>

#include "collector/analysis/sources/known_errors.h"
#include "collector/gather/logs/log_line.h"
#include "collector/gather/logs/logged_timeouts.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// A folder fills with the logs of one job after another, and of each of torchrun's attempts.
void KeepLatestRun(std::vector<SavedFile>& files, std::vector<std::string>& notes) {
  for (const std::string_view mark : {"slurm-", "attempt_"}) {
    const auto number = [&](const SavedFile& file) {
      return NumberAfter(mark == "slurm-" ? BaseName(file.path) : file.path, mark).value_or(-1);
    };
    if (files.empty()) return;
    const int64_t latest = number(*std::ranges::max_element(files, {}, number));
    const size_t count = std::erase_if(
        files, [&](const SavedFile& file) { return number(file) >= 0 && number(file) < latest; });
    if (count > 0)
      notes.push_back(
          fmt::format("set aside {} from before {}{}", Count(count, "log"), mark, latest));
  }
}

bool IsLaunchers(const Exception& exception) {
  constexpr std::string_view kTypes[] = {
      "ChildFailedError",   "SignalException",  "ProcessRaisedException", "ProcessExitedException",
      "CalledProcessError", "WorkerGroupError", "TrainingFailedError"};
  return std::ranges::count(kTypes, exception.type) > 0;
}

// One that was caught begins at the frame that caught it.
bool ReachedTheTop(const PrintedError& error) {
  constexpr std::string_view kOutermost[] = {"<module>", "_run_module_as_main", "_bootstrap",
                                             "_wrap"};
  return std::ranges::count(kOutermost, error.outermost) > 0;
}

bool ComesOfTermination(const PrintedError& error) {
  return std::ranges::any_of(error.exceptions, [](const Exception& one) {
    return Has(one.message, "signal: Terminated") || Has(one.message, "SIGTERM") ||
           Has(one.message, "signal: 15");
  });
}

std::string MaskedLines(std::string_view text) {
  std::string masked;
  for (const std::string_view line : Split(Trim(text), '\n')) masked += Masked(line) + "\n";
  return Trim(text).empty() ? "" : masked;
}

class Reconciler {
 public:
  Reconciler(const LogEvents& events, Snapshot& snapshot)
      : events_(events), snapshot_(snapshot), log_(snapshot.log.emplace()) {}

  bool Run() {
    LearnRanks();
    for (const auto& [key, speaker] : events_.speakers) AddSpeaker(key, speaker);
    for (const Exit& exit : events_.exits) AddExit(exit);
    AddCaught();
    AddLeavers();
    PassOnCheckpointErrors();
    AddHosts();
    if (events_.cancellation && log_.hosts.empty() && !failed_before_cancellation_) {
      log_ = {.cancellation = events_.cancellation};
      deaths_.clear();
    }
    if (deaths_.empty() && log_.strays.empty() && log_.hosts.empty() && !log_.cancellation)
      return false;
    Fill();
    return true;
  }

 private:
  struct Death {
    Ending ending;
    const PrintedError* error = nullptr;
  };

  void NoteFailure(const Quote& quote) {
    failed_before_cancellation_ |= !events_.FollowsCancellation(quote);
  }

  void Know(Rank rank) { size_ = std::max(size_, rank + 1); }

  void LearnRanks() {
    std::set<Node> nodes;
    tasks_are_ranks_ = !events_.has_launcher;
    for (const auto& [key, speaker] : events_.speakers) {
      if (speaker.local_rank >= 0 && speaker.host.empty()) nodes.insert(key.node);
      if (key.rank < 0) continue;
      Know(key.rank);
      labelled_[{key.node, key.worker}].Add(key.rank);
      tasks_are_ranks_ &= speaker.task < 0 || speaker.task == key.rank;
      if (speaker.local_rank >= 0 && key.rank >= speaker.local_rank)
        bases_[key.node].Add(key.rank - speaker.local_rank);
    }
    for (const Exit& exit : events_.exits) {
      if (exit.task < 0) nodes.insert(exit.node);
      if (exit.rank >= exit.local_rank && exit.local_rank >= 0)
        bases_[exit.node].Add(exit.rank - exit.local_rank);
    }
    // mp.spawn gives only its own numbers, which are the ranks if there is no other host.
    const bool spawned =
        std::ranges::any_of(
            events_.speakers,
            [](const auto& one) { return one.first.worker.starts_with("process "); }) ||
        std::ranges::any_of(events_.exits,
                            [](const Exit& exit) { return exit.pid == 0 && exit.local_rank >= 0; });
    const bool under_slurm =
        std::ranges::any_of(events_.exits, [](const Exit& exit) { return exit.task > 0; });
    if (spawned && nodes.size() == 1 && nodes.begin()->second.empty() && !under_slurm)
      bases_[*nodes.begin()].Add(0);
  }

  Rank RankOf(const Node& node, int32_t local_rank, int32_t task) const {
    if (const auto base = bases_.find(node);
        local_rank >= 0 && base != bases_.end() && base->second.size() == 1)
      return base->second.First() + local_rank;
    return tasks_are_ranks_ ? task : -1;
  }

  Rank RankOf(const Speaker::Key& key, const Speaker& speaker) const {
    if (key.rank >= 0) return key.rank;
    const auto same = labelled_.find({key.node, key.worker});
    if (!key.worker.empty() && same != labelled_.end() && same->second.size() == 1)
      return same->second.First();
    return RankOf(key.node, speaker.local_rank, speaker.task);
  }

  bool IsFatal(const Speaker::Key& key, const PrintedError& error) const {
    const Quote& last = error.quotes.front();
    if (!events_.IsCurrent(last) || error.exceptions.front().type == "KeyboardInterrupt")
      return false;
    if (error.frames.empty()) return true;
    // A job may put that label on one that it has caught.
    if (key.rank >= 0)
      return ReachedTheTop(error) || WentOnAfter(last) == INT64_MAX || LeadsToAnExit(last);
    if (!ReachedTheTop(error)) return false;
    // Without "[rankN]:" it may have been caught at the top, and then the job goes on.
    return !IsLaunchers(error.exceptions.front()) &&
           (WentOnAfter(last) == INT64_MAX || LeadsToAnExit(last));
  }

  int64_t WentOnAfter(const Quote& quote) const {
    const std::set<int64_t>& lines = events_.courses.at(quote.file).went_on;
    const auto next = lines.upper_bound(quote.line);
    return next == lines.end() ? INT64_MAX : *next;
  }

  // With a status, as when Hydra has caught an error and printed it.
  bool LeadsToAnExit(const Quote& quote) const {
    return events_.IsCurrent(quote) &&
           std::ranges::any_of(events_.exits, [&, end = WentOnAfter(quote)](const Exit& exit) {
             return exit.code > 0 && exit.quote.file == quote.file &&
                    exit.quote.line > quote.line && exit.quote.line < end;
           });
  }

  void AddSpeaker(const Speaker::Key& key, const Speaker& speaker) {
    const Rank rank = RankOf(key, speaker);
    Know(rank);
    if (rank >= 0 && !speaker.host.empty()) placed_[rank].host = speaker.host;
    if (rank >= 0 && speaker.timeout && events_.IsCurrent(speaker.timeout->quote))
      timeouts_.by_rank.try_emplace(rank, *speaker.timeout);
    if (rank >= 0 && speaker.last_enqueued && events_.IsCurrent(speaker.last_enqueued->second)) {
      timeouts_.last_enqueued[rank] = speaker.last_enqueued->first;
      log_.quotes[rank].push_back(speaker.last_enqueued->second);
    }
    for (const PrintedError& error : speaker.errors) {
      if (!IsFatal(key, error)) {
        if (key.rank < 0 && !ReachedTheTop(error) && LeadsToAnExit(error.quotes.front()))
          caught_ = &error;
        continue;
      }
      if (!ComesOfTermination(error) &&
          (error.frames.empty() || !AreOfCommunication(error.exceptions)))
        NoteFailure(error.quotes.front());
      rank < 0 ? AddStray(key, error) : AddError(rank, key.rank >= 0, error);
    }
  }

  void AddError(Rank rank, bool sure, const PrintedError& error) {
    Death& death = deaths_[rank];
    if (death.error != nullptr && sure &&
        death.error->quotes.front().file != error.quotes.front().file &&
        !death.error->frames.empty() && !error.frames.empty() &&
        death.error->exceptions != error.exceptions) {
      throw Error(
          "rank {} dies in both {} and {}, so they are of different runs: name one run's logs",
          rank, death.error->quotes.front().file, error.quotes.front().file);
    }
    if (death.error != nullptr && !sure && error.frames.empty()) return;
    death = {{.exceptions = error.exceptions}, &error};
    if (std::ranges::any_of(error.exceptions, [](const Exception& one) {
          return Has(one.message, "Timed out waiting");
        }))
      timeouts_.by_rank.try_emplace(rank);
  }

  void AddStray(const Speaker::Key& key, const PrintedError& error) {
    constexpr size_t kMostKept = 16;
    // C++ prints a rank's fatal error once more, without its label.
    const auto same = [&](const auto& one) { return one.ending.exceptions == error.exceptions; };
    if (log_.strays.size() == kMostKept || std::ranges::any_of(log_.strays, same)) return;
    StrayError stray{{.exceptions = error.exceptions},
                     error.frames,
                     MaskedLines(error.text),
                     error.quotes.back()};
    const std::string_view origin = Has(error.exceptions.front().message, "ray::")
                                        ? error.exceptions.front().message
                                        : key.worker;
    if (Has(origin, "pid=")) {
      stray.actor = Has(origin, "ray::") ? After(origin, "ray::", "(") : After(origin, "(", " ");
      stray.host = After(origin, "ip=", ",)");
      stray.pid = static_cast<int32_t>(NumberAfter(origin, "pid=").value_or(0));
      if (Has(origin, "ray::") && error.exceptions.size() > 1)
        stray.ending.exceptions = {error.exceptions.back()};
    }
    if (const std::string& message = error.exceptions.front().message;
        Has(message, "class_name: ")) {
      stray.actor = After(message, "class_name: ", " ");
      stray.host = After(message, " ip: ", " ");
      stray.pid = static_cast<int32_t>(NumberAfter(message, " pid: ").value_or(0));
    }
    log_.strays.push_back(std::move(stray));
  }

  void AddExit(const Exit& exit) {
    const Rank rank = exit.rank >= 0 ? exit.rank : RankOf(exit.node, exit.local_rank, exit.task);
    const auto ended = events_.ended_by_launcher.find(exit.node);
    const bool asked =
        (ended != events_.ended_by_launcher.end() && ended->second.contains(exit.pid) &&
         exit.pid > 0) ||
        exit.code == -SIGTERM || exit.code == -SIGINT || exit.code == -SIGHUP ||
        // Once it has cancelled the step, srun kills the rest.
        (exit.task >= 0 && exit.code == -SIGKILL && events_.FollowsCancellation(exit.quote));
    if (!events_.IsCurrent(exit.quote)) return;
    if (!asked) NoteFailure(exit.quote);
    if (rank < 0 && exit.local_rank < 0 && exit.task < 0 && !asked &&
        (exit.code < 0 || log_.strays.empty()))
      log_.strays.push_back({{.signal = std::max(-exit.code, 0),
                              .exit_code = std::max(exit.code, -1),
                              .out_of_memory = exit.out_of_memory},
                             {},
                             "",
                             exit.quote});
    if (rank < 0) return;
    Know(rank);
    listed_.Add(rank);
    PlacedRank& placed = placed_[rank];
    if (!exit.host.empty()) placed.host = exit.host;
    if (exit.pid > 0) placed.info.pid = exit.pid;
    if (asked || exit.code == 0 || deaths_.contains(rank)) return;
    Ending& ending = deaths_[rank].ending = {.signal = std::max(-exit.code, 0),
                                             .exit_code = std::max(exit.code, -1)};
    log_.quotes[rank].push_back(exit.quote);
    const auto of_communication = [](const StrayError& one) {
      return AreOfCommunication(one.ending.exceptions);
    };
    // C++ prints its last words without a label.
    if (ending.signal == SIGABRT && !log_.strays.empty() &&
        std::ranges::all_of(log_.strays, of_communication))
      ending.thread = "of gloo or nccl";
  }

  // It counts only for a rank that has exited with a status and no word of its own.
  void AddCaught() {
    const auto is_mute = [](const auto& one) { return one.second.ending.exit_code > 0; };
    if (caught_ != nullptr && log_.strays.empty() && std::ranges::any_of(deaths_, is_mute))
      AddStray({}, *caught_);
  }

  // torchrun says nothing of a rank that has exited with 0, and has a line for every other.
  void AddLeavers() {
    const auto restarted = [](const auto& one) { return one.second.attempt_began > 0; };
    if (events_.ended_by_launcher.size() == 1 && std::ranges::none_of(events_.courses, restarted)) {
      auto [node, all] = *events_.ended_by_launcher.begin();
      for (const Exit& exit : events_.exits) {
        if (exit.node == node && exit.pid > 0) all.insert(exit.pid);
      }
      Know(static_cast<Rank>(all.size()) - 1);
    }
    size_t accounted = 0;
    for (const auto& [rank, placed] : placed_) accounted += placed.info.pid > 0 ? 1 : 0;
    std::set<std::pair<Node, int32_t>> pids;
    for (const Exit& exit : events_.exits) pids.emplace(exit.node, exit.pid);
    for (const auto& [node, some] : events_.ended_by_launcher) {
      for (const int32_t pid : some) pids.emplace(node, pid);
    }
    const bool one_launcher = bases_.size() == 1 && bases_.begin()->second == RankSet{0};
    if (!one_launcher || accounted == 0 || accounted != pids.size()) return;
    const Rank last = listed_.Ranges().back().last;
    for (const Rank rank : (RankSet::FirstN(last) - listed_).ToVector())
      deaths_.try_emplace(rank, Death{{.exit_code = 0}});
  }

  // "CheckpointException ranks:dict_keys([2])" counts within the checkpoint's own group.
  void PassOnCheckpointErrors() {
    RankSet raised;
    RankSet named;
    for (const auto& [rank, death] : deaths_) {
      if (death.error == nullptr || death.error->exceptions.front().type != "CheckpointException")
        continue;
      raised.Add(rank);
      for (const std::string_view number :
           Split(After(death.error->exceptions.front().message, "([", "]"), ',')) {
        if (const int64_t one = ParseInteger(Trim(number)).value_or(-1); one >= 0 && one < size_)
          named.Add(static_cast<Rank>(one));
      }
    }
    // Its group is the whole job's if no rank has failed in another way.
    const bool global = !named.empty() && raised.size() == deaths_.size() &&
                        raised.size() + 1 >= static_cast<size_t>(size_);
    for (const Rank rank : (raised - (global ? named : RankSet())).ToVector()) {
      Ending& ending = deaths_[rank].ending;
      if (global) {
        ending.passed_on_from = named;
      } else {
        ending = {.exit_code = 1};
        AddStray({}, *deaths_[rank].error);
      }
    }
  }

  // A port that flaps in a job that goes on, or that dies of something else, is no cause.
  void AddHosts() {
    const auto of_link = [](const Ending& ending) { return AreOfCommunication(ending.exceptions); };
    const bool cut =
        std::ranges::any_of(deaths_, [&](const auto& one) { return of_link(one.second.ending); }) ||
        std::ranges::any_of(log_.strays, of_link, &StrayError::ending);
    for (auto [host, trouble] : events_.troubles) {
      if (trouble.kind == HostTrouble::kPortDown &&
          (!cut || trouble.quotes.size() < 2 || !events_.IsCurrent(trouble.quotes.front())))
        continue;
      for (const auto& [rank, placed] : placed_) {
        if (placed.host != trouble.host) continue;
        if (trouble.kind != HostTrouble::kOutOfMemory) trouble.ranks.Add(rank);
        if (trouble.kind == HostTrouble::kOutOfMemory && deaths_.contains(rank))
          deaths_[rank].ending.out_of_memory = deaths_[rank].ending.signal == SIGKILL;
      }
      log_.hosts.push_back(std::move(trouble));
    }
  }

  void Fill() {
    constexpr size_t kMostTracebacks = 16;
    snapshot_.world_size = std::max(snapshot_.world_size, size_);
    if (snapshot_.looks.empty()) snapshot_.looks.emplace_back();
    Look& look = snapshot_.looks.back();
    StackMerger tracebacks;
    for (const auto& [rank, death] : deaths_) {
      ProcessInfo& info = placed_[rank].info;
      info.joined = true;
      info.ending = death.ending;
      if (AreOfCommunication(death.ending.exceptions) && !timeouts_.by_rank.contains(rank))
        timeouts_.cut_off.Add(rank);
      if (death.error == nullptr) continue;
      std::vector<Quote>& quotes = log_.quotes[rank];
      quotes.insert(quotes.begin(), death.error->quotes.rbegin(), death.error->quotes.rend());
      if (!death.error->frames.empty()) tracebacks.Add({{rank}, death.error->frames});
      if (snapshot_.details.size() < kMostTracebacks &&
          !AreOfCommunication(death.ending.exceptions))
        snapshot_.details.push_back({.rank = rank, .traceback = MaskedLines(death.error->text)});
    }
    look.tracebacks = tracebacks.Groups();
    look.directory = std::move(placed_);
    if (!log_.cancellation) log_.waits = WaitsOf(timeouts_, RankSet::FirstN(snapshot_.world_size));
  }

  const LogEvents& events_;
  Snapshot& snapshot_;
  JobLog& log_;
  Rank size_ = 0;
  bool tasks_are_ranks_ = false;
  bool failed_before_cancellation_ = false;
  std::map<std::pair<Node, std::string>, RankSet> labelled_;
  std::map<Node, RankSet> bases_;  // the rank of each launcher's local rank 0
  RankSet listed_;                 // by a launcher
  RankDirectory placed_;
  std::map<Rank, Death> deaths_;
  const PrintedError* caught_ = nullptr;
  Timeouts timeouts_;
};

}  // namespace

bool MayBeLog(const SavedFile& file) {
  std::string name(BaseName(file.path));
  if (name == "report.txt") return file.named;  // One of ours.
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return file.named ||
         std::ranges::any_of(
             std::array{"log", ".out", ".err", ".txt", "stdout", "stderr", ".o", ".e"},
             [&](std::string_view mark) {
               return mark.size() > 2 ? Has(name, mark) : NumberAfter(name, mark).has_value();
             });
}

bool AddLogs(std::vector<SavedFile> files, Snapshot& snapshot, std::vector<std::string>& notes) {
  KeepLatestRun(files, notes);
  const LogEvents events = ReadLogs(files);
  for (const auto& [file, course] : events.courses) {
    if (course.attempt_began == 0) continue;
    notes.push_back(fmt::format("the job was restarted, so {} is judged from line {} on", file,
                                course.attempt_began));
  }
  if (Reconciler(events, snapshot).Run()) return true;
  snapshot.log.emplace();
  return false;
}

}  // namespace hangscope
