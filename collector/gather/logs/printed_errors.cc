#include "collector/gather/logs/printed_errors.h"

#include <algorithm>

#include "schemas/base/text.h"

namespace hangscope {
namespace {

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

int64_t WentOnAfter(const Quote& quote, const LogEvents& events) {
  const std::set<int64_t>& lines = events.courses.at(quote.file).went_on;
  const auto next = lines.upper_bound(quote.line);
  return next == lines.end() ? INT64_MAX : *next;
}

bool LeadsToAnExit(const Quote& quote, const LogEvents& events) {
  return events.IsCurrent(quote) &&
         std::ranges::any_of(events.exits, [&, end = WentOnAfter(quote, events)](const Exit& exit) {
           return exit.code > 0 && exit.quote.file == quote.file && exit.quote.line > quote.line &&
                  exit.quote.line < end;
         });
}

}  // namespace

bool IsFatal(const PrintedError& error, bool labelled, const LogEvents& events) {
  const Quote& last = error.quotes.front();
  if (!events.IsCurrent(last) || error.exceptions.front().type == "KeyboardInterrupt") return false;
  if (error.frames.empty()) return true;
  const auto job_ends = [&] {
    return WentOnAfter(last, events) == INT64_MAX || LeadsToAnExit(last, events);
  };
  // A job may put that label on one that it has caught.
  if (labelled) return ReachedTheTop(error) || job_ends();
  // Without it, it may have been caught at the top, and then the job goes on.
  return ReachedTheTop(error) && !IsLaunchers(error.exceptions.front()) && job_ends();
}

bool WasCaughtBeforeAnExit(const PrintedError& error, const LogEvents& events) {
  return !ReachedTheTop(error) && LeadsToAnExit(error.quotes.front(), events);
}

bool ComesOfTermination(const PrintedError& error) {
  return std::ranges::any_of(error.exceptions, [](const Exception& one) {
    return Has(one.message, "signal: Terminated") || Has(one.message, "SIGTERM") ||
           Has(one.message, "signal: 15");
  });
}

std::string MaskedText(const PrintedError& error) {
  const std::string_view text = Trim(error.text);
  std::string masked;
  for (const std::string_view line : Split(text, '\n')) masked += Masked(line) + "\n";
  return text.empty() ? "" : masked;
}

StrayError AsStray(const PrintedError& error, std::string_view worker) {
  StrayError stray{
      {.exceptions = error.exceptions}, error.frames, MaskedText(error), error.quotes.back()};
  const std::string_view message = error.exceptions.front().message;
  const std::string_view origin = Has(message, "ray::") ? message : worker;
  if (Has(origin, "pid=")) {
    stray.actor = Has(origin, "ray::") ? After(origin, "ray::", "(") : After(origin, "(", " ");
    stray.host = After(origin, "ip=", ",)");
    stray.pid = static_cast<int32_t>(NumberAfter(origin, "pid=").value_or(0));
    if (Has(origin, "ray::") && error.exceptions.size() > 1)
      stray.ending.exceptions = {error.exceptions.back()};
  }
  if (Has(message, "class_name: ")) {
    stray.actor = After(message, "class_name: ", " ");
    stray.host = After(message, " ip: ", " ");
    stray.pid = static_cast<int32_t>(NumberAfter(message, " pid: ").value_or(0));
  }
  return stray;
}

}  // namespace hangscope
