// `timed-diagnosis HOST:PORT`: does what `collector diagnose` does, and prints the seconds that it
// took apart from its pauses between looks, the number of looks, and the verdict.
#include <fmt/core.h>

#include "collector/gather/live/observer.h"
#include "collector/report/diagnosis_report.h"

int main(int argc, char** argv) {
  using namespace hangscope;
  const Instant start = Clock::now();
  LiveJob job(Address::Parse(argv[argc - 1]), {}, std::chrono::minutes(5));
  Monitor monitor({});
  Observer observer(job, monitor);
  observer.LookUntilSettled();
  const std::string verdict = DiagnosisText(InWords(observer.Seen(), observer.LastVerdict()));
  fmt::print("{} {} {}", Seconds(Clock::now() - start - observer.Paused()),
             observer.Seen().looks.size(), verdict);
}
