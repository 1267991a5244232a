#include "collector/gather/logs/rank_lines.h"

#include <fmt/core.h>

#include "schemas/base/text.h"

namespace hangscope {
namespace {

void Add(const PrintedError& error, const LogLine& line, Speaker& speaker) {
  constexpr size_t kMostShared = 8;
  std::erase_if(speaker.errors, [&](const PrintedError& earlier) {
    return line.rank >= 0 || earlier.exceptions == error.exceptions ||
           (!earlier.text.empty() && error.text.starts_with(earlier.text));
  });
  if (speaker.errors.size() == kMostShared)
    speaker.errors.erase(speaker.errors.begin() + kMostShared / 2);
  speaker.errors.push_back(error);
}

// Returns whether the line is one.
bool ReadNativeError(const LogLine& line, Speaker& speaker) {
  const std::string_view body = line.body;
  for (const std::string_view mark :
       {"thread terminated with exception: ", "async exception: ", "what():  ", "Watchdog caught ",
        "CUDA error during ", "Operation timed out after "}) {
    const std::string_view message = After(body, mark);
    if (message.empty() || speaker.tracebacks.IsOpen()) continue;
    const std::string type = Has(body, "CUDA error") ? "AcceleratorError"
                             : Has(body, "NCCL") || Has(body, "gloo") || !speaker.timeouts.empty()
                                 ? "DistBackendError"
                                 : "C++ exception";
    const bool mark_is_heading = mark.ends_with(": ") || mark.ends_with("  ");
    const std::string_view whole = mark_is_heading ? message : body.substr(body.find(mark));
    // Its Python traceback, if it has one, says more.
    if (line.rank < 0 || speaker.errors.empty())
      Add({.exceptions = {{type, Masked(whole)}}, .quotes = {line.Quoted()}}, line, speaker);
    return true;
  }
  return false;
}

}  // namespace

bool RankLines::Read(const LogLine& line, const Node& node, bool marked) {
  if (marked &&
      (Has(line.body, "terminated with the following error") || Has(line.body, "Error Snippet"))) {
    Introduce(line.body, node);
    return false;
  }
  const Speaker::Key key{node, std::string(line.worker), line.rank};
  const bool room = events_.speakers.size() < LogEvents::kMostSpeakers;
  if (!events_.speakers.contains(key) && !(marked && room)) return false;
  Speaker& speaker = events_.speakers[key];
  speaker.task = line.task;
  speaker.local_rank = line.local_rank < 0 ? folders_rank_ : line.local_rank;
  if (marked && Has(line.body, "NET/IB :")) {
    ReadPort(line, speaker);
    return false;
  }
  if (marked) ReadTimeout(line, speaker);
  if (marked && ReadNativeError(line, speaker)) return false;
  const bool was_open = speaker.tracebacks.IsOpen();
  ReadPython(line, speaker);
  open_count_ += static_cast<int>(speaker.tracebacks.IsOpen()) - static_cast<int>(was_open);
  return was_open;
}

// mp.spawn gives a local rank, and Ray Train a global one.
void RankLines::Introduce(std::string_view body, const Node& node) {
  introduced_.clear();
  if (Has(body, "-- Process ")) {
    introduced_.push_back({node, fmt::format("process {}", SmallNumberAfter(body, "-- Process "))});
  } else {
    // Ray prints an error once, under all the ranks that had it.
    for (const std::string_view rank : Split(After(body, "[Rank ", " "), ',')) {
      if (events_.speakers.size() + introduced_.size() < LogEvents::kMostSpeakers)
        introduced_.push_back({node, "", SmallNumberAfter(rank, "")});
    }
  }
  introduced_error_.clear();
  events_.has_launcher = true;
}

void RankLines::ReadPython(const LogLine& line, Speaker& speaker) {
  if (!speaker.tracebacks.Read(line) || speaker.tracebacks.Last().ignored) return;
  const PrintedError& error = speaker.tracebacks.Last();
  if (!error.text.starts_with(introduced_error_)) introduced_.clear();
  if (introduced_.empty()) return Add(error, line, speaker);
  introduced_error_ = error.text;
  for (const Speaker::Key& key : introduced_) {
    Speaker& child = events_.speakers[key];
    if (key.rank < 0) child.local_rank = SmallNumberAfter(key.worker, "process ");
    child.errors = {error};
  }
}

void RankLines::ReadTimeout(const LogLine& line, Speaker& speaker) const {
  const std::string_view body = line.body;
  auto& timeouts = speaker.timeouts;
  std::erase_if(timeouts, [&](const auto& one) { return !events_.IsCurrent(one.quote); });
  const bool first =
      timeouts.empty() ||
      timeouts.back().quote.line < events_.courses.at(timeouts.back().quote.file).failed_at;
  if (Has(body, "Watchdog caught") && first) {
    timeouts.push_back({std::string(After(body, "OpType=", ",)")),
                        NumberAfter(body, "SeqNum=").value_or(0),
                        NumberAfter(body, "NumelIn=").value_or(0), SmallNumberAfter(body, "[Rank "),
                        "", line.Quoted()});
  } else if (Has(body, "[TC]") && Has(body, "Operation timed out") && first) {
    timeouts.push_back({.quote = line.Quoted()});
  } else if (Has(body, "last enqueued") && !timeouts.empty() && timeouts.back().group.empty()) {
    // Before 2.5 only the default group's number is the same on every rank.
    const std::string_view guid = After(body, "PG GUID ", " ");
    timeouts.back().group = guid.starts_with("0(") || Has(body, "[PG 0 ") ? "default_pg" : guid;
  } else if (const auto last = NumberAfter(body, "Last enqueued NCCL work: ");
             last && Has(body, "dump signal") &&
             last == NumberAfter(body, "last completed NCCL work: ")) {
    speaker.last_enqueued = {*last, line.Quoted()};
  }
}

// "HOST:PID:TID [DEVICE] FILE NCCL WARN NET/IB : ..."
void RankLines::ReadPort(const LogLine& line, Speaker& speaker) {
  const std::string_view body = line.body;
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
                                 HostTrouble{HostTrouble::kPortDown, host, {}, {line.Quoted()}});
  } else if (Has(body, "Got completion") && trouble != events_.troubles.end() &&
             trouble->second.quotes.size() < 2) {
    trouble->second.quotes.push_back(line.Quoted());
  }
}

}  // namespace hangscope
