#include "rank_agent/launcher/doctor/doctor.h"

#include <csignal>
#include <functional>
#include <nlohmann/json.hpp>

#include "rank_agent/launcher/doctor/checks.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

using namespace doctor;

class Report {
 public:
  explicit Report(bool json) : json_(json) {}

  // Text is printed as it comes, since an import of torch can take a minute.
  void Add(std::string_view name, const std::function<Check()>& run) {
    constexpr std::string_view kOutcomes[] = {"ok", "skipped", "warning", "failed"};
    Check check{};
    try {
      check = run();
    } catch (const std::exception& error) {
      check = {Outcome::kFailed, error.what(), "Mend that, and run this again."};
    }
    const std::string_view outcome = kOutcomes[static_cast<int>(check.outcome)];
    failures_ += check.outcome == Outcome::kFailed ? 1 : 0;
    warnings_ += check.outcome == Outcome::kWarning ? 1 : 0;
    checks_.push_back(
        {{"name", name}, {"outcome", outcome}, {"detail", check.detail}, {"remedy", check.remedy}});
    if (json_) return;
    Print(fmt::format("{:<9}{:<13}{}\n", check.outcome == Outcome::kFailed ? "FAILED" : outcome,
                      name, Printable(check.detail)));
    if (!check.remedy.empty()) Print(fmt::format("{:<22}{}\n", "", Printable(check.remedy)));
  }

  int Finish() const {
    const Json json = {{"ok", failures_ == 0}, {"checks", checks_}};
    Print(json_ ? json.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n'
                : fmt::format("\n{}, {}.\n", Count(failures_, "failure"),
                              Count(warnings_, "warning")));
    return failures_ == 0 ? kExitNothingWrong : kExitProblemFound;
  }

 private:
  using Json = nlohmann::ordered_json;

  static void Print(const std::string& text) {
    if (!WriteAll(STDOUT_FILENO, text))
      throw Error("cannot write to standard output ({})", ErrnoText());
  }

  const bool json_;
  Json checks_ = Json::array();
  size_t failures_ = 0;
  size_t warnings_ = 0;
};

}  // namespace

int Doctor(const DoctorOptions& options) {
  std::signal(SIGCHLD, SIG_DFL);
  Report report(options.json);
  report.Add("install", CheckInstallation);
  report.Add("permission", CheckPermission);
  report.Add("key", [&] { return CheckKey(options); });
  report.Add("broker", [&] { return CheckBroker(options); });
  report.Add("job list", CheckJobList);
  report.Add("descriptors", CheckDescriptors);
  Trial trial{};
  report.Add("python", [&] { return (trial = RunTrial(options)).python; });
  report.Add("torch", [&] { return trial.torch; });
  report.Add("recorder", [&] { return trial.recorder; });
  report.Add("gpu support", CheckGpuSupport);
  report.Add("cuda driver", CheckDriver);
  report.Add("nvml", CheckNvml);
  report.Add("cupti", [&] { return CheckCupti(trial.facts); });
  report.Add("nccl", [&] { return CheckNccl(trial.facts); });
  return report.Finish();
}

}  // namespace hangscope
