// `timed-diagnosis HOST:PORT`: does what `collector diagnose` does. It prints, as JSON, the seconds
// that it took apart from its pauses between looks, the number of looks, and each finding's kind
// and culprits.
#include <fmt/format.h>

#include "collector/gather/live/observer.h"
#include "collector/report/diagnosis_report.h"

int main(int argc, char** argv) {
  using namespace hangscope;
  const Instant start = Clock::now();
  LiveJob job(Address::Parse(argv[argc - 1]), {}, std::chrono::minutes(5));
  Monitor monitor({});
  Observer observer(job, monitor);
  observer.LookUntilSettled();
  const Diagnosis diagnosis = InWords(observer.Seen(), observer.LastVerdict());
  DiagnosisText(diagnosis);
  const double seconds = Seconds(Clock::now() - start - observer.Paused());
  std::vector<std::string> findings;
  findings.reserve(diagnosis.findings.size());
  for (const Finding& finding : diagnosis.findings) {
    findings.push_back(fmt::format(R"(["{}", [{}]])", NameOf(finding.kind),
                                   fmt::join(finding.culprits.ToVector(), ", ")));
  }
  fmt::print("[{}, {}, [{}]]\n", seconds, observer.Seen().looks.size(), fmt::join(findings, ", "));
}
