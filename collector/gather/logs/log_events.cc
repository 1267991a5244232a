#include "collector/gather/logs/log_events.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "collector/gather/logs/log_line.h"
#include "collector/gather/logs/mark_finder.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// Every line that matters has one, or lies within a traceback.
constexpr std::string_view kMarks[] = {kTracebackMark,
                                       "Exception ignored ",
                                       "Exception in thread ",
                                       "During handling of",
                                       "was the direct cause of",
                                       "Watchdog caught",
                                       "last enqueued",
                                       "Last enqueued",
                                       "terminated with",
                                       "what():",
                                       "async exception",
                                       "Operation timed out",
                                       "CUDA error during",
                                       "Error Snippet",
                                       "NET/IB :",
                                       "closing signal",
                                       "Terminating process",
                                       "death signal",
                                       "failed (exitcode",
                                       "host      : ",
                                       "rank      : ",
                                       "exitcode  : ",
                                       "srun: error",
                                       "CANCELLED AT",
                                       "exits with return",
                                       "oom_kill event",
                                       "oom-kill event"};
static_assert(std::ranges::all_of(kMarks,
                                  [](auto mark) { return mark.size() >= MarkFinder::kShortest; }));

constexpr size_t kLongestLine = 64 << 10;
constexpr size_t kMostSpeakers = 1 << 17;

int32_t SignalNamed(std::string_view name) {
  for (int32_t number = 1; number < 32; ++number) {
    if (name == std::string("SIG") + sigabbrev_np(number) || name == sigdescr_np(number))
      return number;
  }
  return 0;
}

class FileReader {
 public:
  FileReader(const SavedFile& file, size_t index, LogEvents& events)
      : file_(file), index_(index), events_(events) {}

  void Run() {
    ByteSource source = file_.Open();
    if (Has(Peek(source).substr(0, 64), std::string_view("\0", 1))) return;
    std::string begun;
    try {
      for (std::string_view piece; !(piece = source()).empty();) {
        for (size_t end = 0; (end = piece.find('\n')) != piece.npos; piece.remove_prefix(end + 1)) {
          OnLine(begun.empty() ? piece.substr(0, end) : begun += piece.substr(0, end));
          begun.clear();
        }
        // Only a progress bar gets so long, and an error would be at its end.
        if ((begun += piece).size() > kLongestLine) begun.erase(0, begun.size() - kLongestLine);
      }
    } catch (const Error&) {
      if (line_ == 0) throw;  // Otherwise it is cut off, and what came before stands.
    }
    // A last line that is cut off could say something else than it did.
    if (!begun.empty() && Has(begun, ": ") && open_count_ > 0 && !Has(begun, "RuntimeError"))
      OnLine(begun);
  }

 private:
  void OnLine(std::string_view text) {
    static const MarkFinder kFinder(kMarks);
    constexpr int64_t kOrdinaryLines = 100;
    constexpr int64_t kMostLinesOpen = 200'000;
    ++line_;
    const bool marked = kFinder.Finds(text);
    if (marked) marked_at_ = eventful_at_ = line_;
    if (line_ == eventful_at_ + kOrdinaryLines) OnGoingOn();
    if (!marked && (open_count_ == 0 || line_ - marked_at_ > kMostLinesOpen)) return;
    const std::string plain =
        WithoutColours(text.substr(text.size() - std::min(text.size(), kLongestLine)));
    LogLine line(plain);
    line.body = line.body.substr(0, line.body.find_last_not_of('\r') + 1);
    // A bar redraws itself after a carriage return, and the line's labels stand before that.
    if (const size_t bar = line.body.rfind('\r'); bar != line.body.npos)
      line.body.remove_prefix(bar + 1);
    const Node node{index_, line.node};
    if (marked && (ReadLauncher(line, node) || ReadSlurm(line.body, node))) return;
    Speaker::Key key{node, std::string(line.worker), line.rank};
    if (!events_.speakers.contains(key) && (!marked || events_.speakers.size() == kMostSpeakers))
      return;
    Speaker& speaker = events_.speakers[key];
    speaker.task = line.task;
    speaker.local_rank = line.local_rank < 0 ? folders_rank_ : line.local_rank;
    if (marked && ReadNative(line.body, key, speaker)) return;
    ReadPython(line.body, key, speaker);
  }

  // After an ending from which jobs are started again, this is the next attempt.
  void OnGoingOn() {
    events_.went_on[file_.path].insert(line_);
    if (!std::exchange(may_restart_, false)) return;
    events_.attempt_began[file_.path] = ended_at_ = line_;
    events_.cancelled_at.erase(file_.path);
    if (events_.cancellation && events_.cancellation->quote.file == file_.path)
      events_.cancellation.reset();
    std::erase_if(events_.troubles,
                  [&](const auto& one) { return one.second.quotes.front().file == file_.path; });
  }

  Quote QuoteOf(std::string_view body) const { return {file_.path, line_, Masked(Trim(body))}; }

  void ReadPython(std::string_view body, const Speaker::Key& key, Speaker& speaker) {
    const bool was_open = speaker.tracebacks.IsOpen();
    if (was_open) eventful_at_ = line_;
    const bool whole = speaker.tracebacks.Read(body, file_.path, line_);
    open_count_ += static_cast<int>(speaker.tracebacks.IsOpen()) - static_cast<int>(was_open);
    if (!whole || speaker.tracebacks.Last().ignored) return;
    const PrintedError& error = speaker.tracebacks.Last();
    if (!introduced_) return Add(error, key, speaker);
    // The parent prints it, after a line that says whose it is.
    Speaker& child = events_.speakers[*introduced_];
    if (introduced_->rank < 0)
      child.local_rank =
          static_cast<int32_t>(NumberAfter(introduced_->worker, "process ").value_or(-1));
    if (!introduced_error_.empty() && !error.text.starts_with(introduced_error_)) {
      introduced_.reset();
      return Add(error, key, speaker);
    }
    introduced_error_ = error.text;
    child.errors = {error};
  }

  static void Add(const PrintedError& error, const Speaker::Key& key, Speaker& speaker) {
    constexpr size_t kMostShared = 8;
    std::erase_if(speaker.errors, [&](const PrintedError& earlier) {
      return key.rank >= 0 || earlier.exceptions == error.exceptions ||
             (!earlier.text.empty() && error.text.starts_with(earlier.text));
    });
    if (speaker.errors.size() == kMostShared)
      speaker.errors.erase(speaker.errors.begin() + kMostShared / 2);
    speaker.errors.push_back(error);
  }

  bool ReadNative(std::string_view body, const Speaker::Key& key, Speaker& speaker) {
    if (Has(body, "NET/IB :")) return ReadPort(body, speaker), true;
    if (speaker.timeout && speaker.timeout->quote.line < ended_at_) speaker.timeout.reset();
    if (Has(body, "Watchdog caught") && !speaker.timeout) {
      speaker.timeout = {std::string(After(body, "OpType=", ",)")),
                         NumberAfter(body, "SeqNum=").value_or(0),
                         NumberAfter(body, "NumelIn=").value_or(0),
                         static_cast<Rank>(NumberAfter(body, "[Rank ").value_or(-1)),
                         "",
                         QuoteOf(body)};
    } else if (Has(body, "[TC]") && Has(body, "Operation timed out") && !speaker.timeout) {
      speaker.timeout = {.quote = QuoteOf(body)};
    } else if (Has(body, "last enqueued") && speaker.timeout && speaker.timeout->group.empty()) {
      // Before 2.5 only the default group's number is the same on every rank.
      const std::string_view guid = After(body, "PG GUID ", " ");
      speaker.timeout->group = guid.starts_with("0(") || Has(body, "[PG 0 ") ? "default_pg" : guid;
    } else if (const auto last = NumberAfter(body, "Last enqueued NCCL work: ");
               last && Has(body, "dump signal") &&
               last == NumberAfter(body, "last completed NCCL work: ")) {
      speaker.last_enqueued = {*last, QuoteOf(body)};
    }
    for (const std::string_view mark :
         {"thread terminated with exception: ", "async exception: ", "what():  ",
          "Watchdog caught ", "CUDA error during ", "Operation timed out after "}) {
      const std::string_view message = After(body, mark);
      if (message.empty() || speaker.tracebacks.IsOpen()) continue;
      const std::string type = Has(body, "CUDA error") ? "AcceleratorError"
                               : Has(body, "NCCL") || Has(body, "gloo") || speaker.timeout
                                   ? "DistBackendError"
                                   : "C++ exception";
      // Its Python traceback, if it has one, says more.
      if (key.rank < 0 || speaker.errors.empty())
        Add({.exceptions = {{type, Masked(mark.ends_with(": ") || mark.ends_with("  ")
                                              ? message
                                              : body.substr(body.find(mark)))}},
             .quotes = {QuoteOf(body)}},
            key, speaker);
      return true;
    }
    return false;
  }

  // "HOST:PID:TID [DEVICE] FILE NCCL WARN NET/IB : ..."
  void ReadPort(std::string_view body, Speaker& speaker) {
    if (!Has(body, "NCCL WARN")) return;
    const std::string host(Trim(body.substr(0, body.find(':'))));
    if (host.empty() || Has(host, " ")) return;
    speaker.host = host;
    const auto trouble = events_.troubles.find(host);
    if (Has(body, "port active")) {
      if (trouble != events_.troubles.end() && trouble->second.kind == HostTrouble::kPortDown)
        events_.troubles.erase(trouble);
    } else if (Has(body, "port error") || Has(body, "async fatal event")) {
      events_.troubles.try_emplace(host,
                                   HostTrouble{HostTrouble::kPortDown, host, {}, {QuoteOf(body)}});
    } else if (Has(body, "Got completion") && trouble != events_.troubles.end() &&
               trouble->second.quotes.size() < 2) {
      trouble->second.quotes.push_back(QuoteOf(body));
    }
  }

  bool ReadLauncher(const LogLine& line, const Node& node) {
    const std::string_view body = line.body;
    Exit& listed = listed_[node];
    if (Has(body, "closing signal") || Has(body, "Terminating process")) {
      events_.ended_by_launcher[node].insert(
          static_cast<int32_t>(NumberAfter(body, "process ").value_or(0)));
    } else if (Has(body, "death signal")) {
      if (!events_.cancellation) events_.cancellation = {"", QuoteOf(body)};
      events_.cancelled_at.try_emplace(file_.path, line_);
    } else if (Has(body, "failed (exitcode")) {
      // Restarts go unannounced, but a launcher says this once for each attempt.
      const auto [earlier, first] =
          failed_at_.try_emplace({node, NumberAfter(After(body, "."), " ").value_or(0)}, line_);
      if (!first) {
        int64_t& began = events_.attempt_began[file_.path];
        began = std::max(began, std::exchange(earlier->second, line_) + 1);
      }
      may_restart_ = true;
      events_.exits.push_back({.node = node,
                               .local_rank = Number(body, "local_rank: "),
                               .pid = Number(body, "(pid: "),
                               .code = Number(body, "exitcode: "),
                               .quote = QuoteOf(body)});
    } else if (Has(body, "host      : ")) {
      may_restart_ = false;  // It has given up.
      listed = {.node = node, .host = std::string(Trim(After(body, "host      : ")))};
    } else if (Has(body, "rank      : ")) {
      listed.rank = Number(body, "rank      : ");
      listed.local_rank = Number(body, "local_rank: ");
    } else if (Has(body, "exitcode  : ") && listed.rank >= 0) {
      listed.code = Number(body, "exitcode  : ");
      listed.pid = Number(body, "(pid: ");
      listed.quote = QuoteOf(body);
      events_.exits.push_back(std::exchange(listed, {}));
    } else if (Has(body, "terminated with the following error") || Has(body, "Error Snippet")) {
      const bool spawned = Has(body, "-- Process ");
      introduced_ = {node, spawned ? fmt::format("process {}", Number(body, "-- Process ")) : "",
                     spawned ? -1 : Number(body, "[Rank ")};
      introduced_error_.clear();
    } else if (Has(body, "ProcessExitedException")) {
      const int32_t signal = SignalNamed(Trim(After(body, "with signal ")));
      events_.exits.push_back({.node = node,
                               .local_rank = Number(body, ": process "),
                               .code = signal != 0 ? -signal : Number(body, "exit code "),
                               .quote = QuoteOf(body)});
      events_.has_launcher = true;
      return false;  // It ends a traceback too.
    } else if (Has(body, "exits with return code = ") || Has(body, "terminated with code ")) {
      // DeepSpeed's and Lightning's, which give no global rank.
      events_.exits.push_back(
          {.node = node,
           .code = Number(body, Has(body, "code = ") ? "code = " : "with code "),
           .quote = QuoteOf(body)});
    } else {
      return Has(body, "traceback : ");  // A copy of what the rank has printed itself.
    }
    return events_.has_launcher = true;
  }

  bool ReadSlurm(std::string_view body, const Node& node) {
    if (Has(body, "CANCELLED AT")) {
      // With no reason, it is scancel's doing, or srun's own after a task has failed.
      const std::string reason(Trim(After(body, "DUE TO ", "*,")));
      if (!events_.cancellation || (events_.cancellation->reason.empty() && !reason.empty()))
        events_.cancellation = {reason, QuoteOf(body)};
      events_.cancelled_at.try_emplace(file_.path, line_);
      may_restart_ |= !reason.empty() && reason != "TIME LIMIT";
      return true;
    }
    if (Has(body, "oom_kill event") || Has(body, "oom-kill event")) {
      events_.exits.push_back(
          {.node = node, .code = -SIGKILL, .out_of_memory = true, .quote = QuoteOf(body)});
      return true;
    }
    if (!Has(body, "srun: error")) return false;
    if (const std::string dead(Trim(After(body, "Node failure on "))); !dead.empty())
      events_.troubles[dead] = {HostTrouble::kNodeFailure, dead, {}, {QuoteOf(body)}};
    // "srun: error: HOST: tasks 2-3: Aborted (core dumped)"
    const std::string host(After(body, "srun: error: ", ":"));
    const std::string_view tasks = After(After(body, ": task"), " ", ":");
    const std::string_view how = Trim(After(After(body, ": task"), ": ", "("));
    if (how == "Out Of Memory")
      events_.troubles[host] = {HostTrouble::kOutOfMemory, host, {}, {QuoteOf(body)}};
    const int32_t code = Has(how, "exit code") ? Number(how, "exit code ") : -SignalNamed(how);
    try {
      for (const Rank task : RankSet::Parse(tasks).FirstFew(1024).ToVector()) {
        if (events_.exits.size() < 2 * kMostSpeakers)
          events_.exits.push_back(
              {.node = node, .task = task, .host = host, .code = code, .quote = QuoteOf(body)});
      }
    } catch (const Error&) {
      // It is about something else than tasks.
    }
    return true;
  }

  static int32_t Number(std::string_view text, std::string_view mark) {
    const int64_t number = NumberAfter(text, mark).value_or(-1);
    return number < (1 << 22) ? static_cast<int32_t>(number) : -1;
  }

  const SavedFile& file_;
  const size_t index_;
  LogEvents& events_;
  const int32_t folders_rank_ = LocalRankInPath(file_.path);
  int64_t line_ = 0;
  int64_t marked_at_ = 0;
  int64_t eventful_at_ = 0;  // or within a traceback
  int64_t ended_at_ = 0;     // the attempt before
  bool may_restart_ = false;
  int open_count_ = 0;           // tracebacks
  std::map<Node, Exit> listed_;  // in torchrun's table of failures
  std::map<std::pair<Node, int64_t>, int64_t> failed_at_;
  std::optional<Speaker::Key> introduced_;
  std::string introduced_error_;
};

}  // namespace

LogEvents ReadLogs(const std::vector<SavedFile>& files) {
  LogEvents events;
  for (size_t i = 0; i < files.size(); ++i) {
    try {
      FileReader(files[i], i, events).Run();
    } catch (const Error& error) {
      if (files[i].named) throw Error("cannot read {}: {}", files[i].path, error.what());
    }
  }
  return events;
}

}  // namespace hangscope
