#include "collector/gather/logs/logged_endings.h"

#include <algorithm>
#include <csignal>

#include "collector/analysis/sources/known_errors.h"
#include "collector/gather/logs/log_ranks.h"
#include "collector/gather/logs/logged_timeouts.h"
#include "collector/gather/logs/printed_errors.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

class Reconciler {
 public:
  Reconciler(const LogEvents& events, Snapshot& snapshot)
      : events_(events), snapshot_(snapshot), log_(snapshot.log.emplace()) {}

  bool Run() {
    for (const auto& [key, speaker] : events_.speakers) AddSpeaker(key, speaker);
    for (const Exit& exit : events_.exits) AddExit(exit);
    DropAnswersToSignals();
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

  void AddSpeaker(const Speaker::Key& key, const Speaker& speaker) {
    const Rank rank = ranks_.Of(key, speaker);
    Know(rank);
    if (rank >= 0 && !speaker.host.empty()) placed_[rank].host = speaker.host;
    for (const Speaker::Timeout& timeout : speaker.timeouts) {
      if (rank >= 0 && events_.IsCurrent(timeout.quote))
        timeouts_.by_rank.try_emplace(rank, timeout);
    }
    if (rank >= 0 && speaker.last_enqueued && events_.IsCurrent(speaker.last_enqueued->second)) {
      timeouts_.last_enqueued[rank] = speaker.last_enqueued->first;
      log_.quotes[rank].push_back(speaker.last_enqueued->second);
    }
    for (const PrintedError& error : speaker.errors) {
      if (!IsFatal(error, key.rank >= 0, events_)) {
        if (key.rank < 0 && WasCaughtBeforeAnExit(error, events_)) caught_ = &error;
        continue;
      }
      if (!ComesOfTermination(error) &&
          (error.frames.empty() || !AreOfCommunication(error.exceptions)))
        NoteFailure(error.quotes.front());
      rank < 0 ? AddStray(error, key.worker) : AddError(rank, key.rank >= 0, error);
    }
  }

  void AddError(Rank rank, bool sure, const PrintedError& error) {
    raised_at_.try_emplace({rank, error.quotes.front().file}, error.quotes.front().line);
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
    if (AreOfWaitForPeer(error.exceptions)) timeouts_.by_rank.try_emplace(rank);
  }

  void AddStray(const PrintedError& error, std::string_view worker = "") {
    constexpr size_t kMostKept = 16;
    // C++ prints a rank's fatal error once more, without its label.
    const auto same = [&](const auto& one) { return one.ending.exceptions == error.exceptions; };
    if (log_.strays.size() == kMostKept || std::ranges::any_of(log_.strays, same)) return;
    log_.strays.push_back(AsStray(error, worker));
  }

  // The line of its file on which its launcher says so.
  std::optional<int64_t> SignalledAt(const Exit& exit) const {
    const auto ended = events_.ended_by_launcher.find(exit.node);
    if (exit.pid <= 0 || ended == events_.ended_by_launcher.end() ||
        !ended->second.contains(exit.pid))
      return std::nullopt;
    return ended->second.at(exit.pid);
  }

  bool WasAskedToEnd(const Exit& exit) const {
    if (exit.code == -SIGTERM || exit.code == -SIGINT || exit.code == -SIGHUP) return true;
    // Once it has cancelled the step, srun kills the rest.
    if (exit.task >= 0 && exit.code == -SIGKILL && events_.FollowsCancellation(exit.quote))
      return true;
    return SignalledAt(exit).has_value();
  }

  void AddExit(const Exit& exit) {
    if (!events_.IsCurrent(exit.quote)) return;
    const Rank rank = ranks_.Of(exit);
    const bool asked = WasAskedToEnd(exit);
    Ending ending{.signal = std::max(-exit.code, 0),
                  .exit_code = std::max(exit.code, -1),
                  .out_of_memory = exit.out_of_memory};
    if (!asked) NoteFailure(exit.quote);
    if (rank < 0 && exit.local_rank < 0 && exit.task < 0 && !asked &&
        (exit.code < 0 || log_.strays.empty()))
      log_.strays.push_back({.ending = ending, .quote = exit.quote});
    if (rank < 0) return;
    Know(rank);
    listed_.Add(rank);
    PlacedRank& placed = placed_[rank];
    if (!exit.host.empty()) placed.host = exit.host;
    if (exit.pid > 0) placed.info.pid = exit.pid;
    if (asked || exit.code == 0 || deaths_.contains(rank)) return;
    log_.quotes[rank].push_back(exit.quote);
    const auto of_communication = [](const StrayError& one) {
      return AreOfCommunication(one.ending.exceptions);
    };
    // C++ prints its last words without a label.
    if (ending.signal == SIGABRT && !log_.strays.empty() &&
        std::ranges::all_of(log_.strays, of_communication))
      ending.thread = "of gloo or nccl";
    deaths_[rank].ending = std::move(ending);
  }

  // A handler of SIGTERM may raise, and a launcher sends that only once another rank has exited.
  void DropAnswersToSignals() {
    RankSet answering;
    for (const Exit& exit : events_.exits) {
      const auto signalled_at = SignalledAt(exit);
      const Rank rank = ranks_.Of(exit);
      if (!signalled_at || rank < 0 || !events_.IsCurrent(exit.quote)) continue;
      const auto raised = raised_at_.find({rank, exit.quote.file});
      if (raised == raised_at_.end() || raised->second > *signalled_at) answering.Add(rank);
    }
    const auto is_own = [](const Death& death) {
      return death.ending.thread.empty() && !AreOfCommunication(death.ending.exceptions);
    };
    if (std::ranges::any_of(deaths_, [&](const auto& one) {
          return is_own(one.second) && !answering.Contains(one.first);
        }))
      std::erase_if(deaths_, [&](const auto& one) {
        return is_own(one.second) && answering.Contains(one.first);
      });
  }

  // It counts only for a rank that has exited with a status and no word of its own.
  void AddCaught() {
    const auto is_mute = [](const auto& one) { return one.second.ending.exit_code > 0; };
    if (caught_ != nullptr && log_.strays.empty() && std::ranges::any_of(deaths_, is_mute))
      AddStray(*caught_);
  }

  // torchrun says nothing of a rank that has exited with 0, and has a line for every other.
  void AddLeavers() {
    const auto restarted = [](const auto& one) { return one.second.attempt_began > 0; };
    if (events_.ended_by_launcher.size() == 1 && std::ranges::none_of(events_.courses, restarted)) {
      auto [node, all] = *events_.ended_by_launcher.begin();
      for (const Exit& exit : events_.exits) {
        if (exit.node == node && exit.pid > 0) all.try_emplace(exit.pid);
      }
      Know(static_cast<Rank>(all.size()) - 1);
    }
    size_t accounted = 0;
    for (const auto& [rank, placed] : placed_) accounted += placed.info.pid > 0 ? 1 : 0;
    std::set<std::pair<Node, int32_t>> pids;
    for (const Exit& exit : events_.exits) pids.emplace(exit.node, exit.pid);
    for (const auto& [node, some] : events_.ended_by_launcher) {
      for (const auto& [pid, line] : some) pids.emplace(node, pid);
    }
    if (!ranks_.HaveOneLauncher() || accounted == 0 || accounted != pids.size()) return;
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
        AddStray(*deaths_[rank].error);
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
        snapshot_.details.push_back({.rank = rank, .traceback = MaskedText(*death.error)});
    }
    look.tracebacks = tracebacks.Groups();
    look.directory = std::move(placed_);
    if (!log_.cancellation) log_.waits = WaitsOf(timeouts_, RankSet::FirstN(snapshot_.world_size));
  }

  const LogEvents& events_;
  const LogRanks ranks_{events_};
  Snapshot& snapshot_;
  JobLog& log_;
  Rank size_ = 0;
  bool failed_before_cancellation_ = false;
  RankSet listed_;  // by a launcher
  RankDirectory placed_;
  std::map<Rank, Death> deaths_;
  std::map<std::pair<Rank, std::string>, int64_t> raised_at_;  // the line, in each file
  const PrintedError* caught_ = nullptr;
  Timeouts timeouts_;
};

}  // namespace

bool AddEndings(const LogEvents& events, Snapshot& snapshot) {
  if (Reconciler(events, snapshot).Run()) return true;
  snapshot.log.emplace();
  return false;
}

}  // namespace hangscope
