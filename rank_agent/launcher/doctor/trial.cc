#include <sys/mman.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "broker/client/key.h"
#include "rank_agent/inspect/proc/rank_claim.h"
#include "rank_agent/launcher/doctor/checks.h"
#include "rank_agent/launcher/doctor/child.h"
#include "rank_agent/launcher/installation.h"
#include "rank_agent/launcher/job.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope::doctor {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using enum Outcome;
using Json = nlohmann::json;

constexpr std::string_view kFactMark = "hangscope-fact ";
constexpr char kOtherPython[] = "Name the job's interpreter with --python PATH.";

std::string OnPath(const std::string& program) {
  if (program.find('/') != program.npos) return access(program.c_str(), X_OK) == 0 ? program : "";
  const std::string folders = Setting("PATH").value_or("");
  for (const std::string_view folder : Split(folders, ':')) {
    const fs::path path = fs::path(folder) / program;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

// torchrun and its like lie beside their environment's interpreter.
std::string FindPython(const DoctorOptions& options) {
  if (!options.python.empty()) return OnPath(options.python);
  std::vector<std::string> candidates = {"python3", "python"};
  if (const std::string program = options.command.empty() ? "" : OnPath(options.command[0]);
      !program.empty()) {
    const bool python_tool = ReadFile(program, 256).value_or("").find("python") != program.npos;
    if (IsPython(program)) return program;
    if (python_tool)
      candidates.insert(candidates.begin(), fs::path(program).replace_filename("python3"));
  }
  for (const std::string& candidate : candidates) {
    if (std::string path = OnPath(candidate); !path.empty()) return path;
  }
  return "";
}

// A key and a list of jobs that nothing else uses, so that the trial does not depend on the user's.
class PrivateBus {
 public:
  PrivateBus() {
    if (!WriteAll(key_.Get(), NewKeyText()) || mkdtemp(folder_.data()) == nullptr)
      throw Error("cannot make {} ({}): point TMPDIR at a folder that you can write", folder_,
                  ErrnoText());
  }
  PrivateBus(const PrivateBus&) = delete;
  ~PrivateBus() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  Child Run(const std::string& program, std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), InstalledFile(program));
    const Environment settings = {
        {"HANGSCOPE_KEY_FILE", ProcPath(getpid(), fmt::format("fd/{}", key_.Get()))},
        {"HANGSCOPE_RUNTIME_DIR", folder_},
        {"HANGSCOPE_HTTP", "off"},
        {"GLOO_SOCKET_IFNAME", "lo"},
        {"RANK", "0"},
        {"WORLD_SIZE", "1"}};
    return Child([&]() -> int {
      for (const char* name : {"HANGSCOPE_BROKER", "HANGSCOPE_DISABLE", "MASTER_ADDR"})
        unsetenv(name);
      for (const auto& [name, value] : settings) setenv(name.c_str(), value.c_str(), 1);
      Exec(arguments);
    });
  }

  // Nothing if the answer has a group, or else why it has none.
  std::optional<std::string> Lacks(const std::string& request) const {
    Child collector = Run("collector", {"request", request, "--json"});
    collector.Finish(60s);
    const Json answer = Json::parse(collector.Output(), nullptr, false);
    if (!answer.is_object()) return collector.LastLine();
    if (answer.contains("/unanswered/0"_json_pointer)) return answer["unanswered"][0]["reason"];
    if (answer["groups"].empty()) return "it has given nothing";
    std::string note = answer["groups"][0].value("note", "");
    return note.empty() ? std::nullopt : std::optional(std::move(note));
  }

  void AwaitRank() const {
    for (const Instant end = Clock::now() + 10s; Clock::now() < end;
         std::this_thread::sleep_for(100ms)) {
      if (Run("collector", {"request", "ping"}).Finish(30s) == 0) return;
    }
  }

 private:
  const UniqueFd key_{memfd_create("hangscope-key", MFD_CLOEXEC)};
  std::string folder_ = Setting("TMPDIR").value_or("/tmp") + "/hangscope-doctor-XXXXXX";
};

Facts FactsIn(const std::string& output) {
  Facts facts;
  for (std::string_view line : Split(output, '\n')) {
    if (!line.starts_with(kFactMark)) continue;
    line.remove_prefix(kFactMark.size());
    const size_t space = std::min(line.find(' '), line.size());
    facts[std::string(line.substr(0, space))] = Trim(line.substr(space));
  }
  return facts;
}

Check JudgePython(const std::string& name, Facts& facts,
                  const std::optional<std::string>& no_stack) {
  if (!facts.contains("supported"))
    return {kFailed, name + " is not supported", "Use CPython 3.10 to 3.15."};
  if (no_stack) {
    return {kFailed, fmt::format("the stack of {} cannot be read: {}", name, *no_stack),
            "Mend any failure above, or use another build of CPython 3.10 to 3.15."};
  }
  if (!facts.contains("hooks")) {
    return {kFailed, name + " does not load our sitecustomize, so it gives only stacks",
            "Run it without -I, -E and -S and without resetting PYTHONPATH, or call "
            "hangscope.start()."};
  }
  if (facts.contains("library_error")) {
    return {kFailed,
            fmt::format("{} cannot load libhangscope.so: {}", name, facts["library_error"]),
            "Use a Python that has ctypes, and a hangscope built for this host."};
  }
  return {kOk, name + ", whose stack was read"};
}

Check JudgeTorch(Facts& facts, const std::string& how_it_ended) {
  if (facts.contains("no_torch"))
    return {kWarning, "this Python has no PyTorch, so it gives no collectives", kOtherPython};
  const std::string name = facts.contains("torch") ? "PyTorch " + facts["torch"] : "PyTorch";
  if (!facts.contains("group")) {
    return {kFailed,
            fmt::format("{} cannot run a gloo group of one rank: {}", name,
                        facts.contains("torch_error") ? facts["torch_error"] : how_it_ended),
            "Install a PyTorch that has torch.distributed, and check that `import torch` works."};
  }
  if (facts.contains("old_torch"))
    return {kWarning, name + " is older than any that hangscope was run with",
            "Use PyTorch 2.8 or later."};
  return {kOk, name + (facts.contains("cuda") ? ", for CUDA " + facts["cuda"] : ", without CUDA")};
}

Check JudgeRecorder(const Facts& facts, const std::optional<std::string>& no_record) {
  for (const char* name : {"TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"}) {
    if (no_record && Setting(name) == "0")
      return {kFailed, fmt::format("{}=0 switches it off", name), fmt::format("Unset {}.", name)};
  }
  if (no_record) {
    return {kFailed, "a trial all_reduce was not read back: " + *no_record,
            "Mend any failure above, or use PyTorch 2.8 or later."};
  }
  if (facts.contains("no_nccl_recorder")) {
    return {kWarning, "it works for gloo, but libtorch_cuda.so does not export NCCL's",
            "Use a PyTorch from 2.8 on that was built with NCCL and the C++11 ABI."};
  }
  return {kOk, "a trial all_reduce was read back from it"};
}

}  // namespace

Trial RunTrial(const DoctorOptions& options) {
  const std::string python = FindPython(options);
  if (python.empty() && options.python.empty())
    return {{kWarning, "there is none on PATH, which only a job without Python can do with",
             kOtherPython}};
  if (python.empty())
    return {{kFailed, fmt::format("'{}' is not a program", options.python), kOtherPython}};

  const PrivateBus bus;
  Child job = bus.Run("hangscope", {"--no-watchdog", "--broker=127.0.0.1:0", "--", python,
                                    InstalledFile("../lib/hangscope/checkup.py")});
  const auto await = [&](std::string_view stage, Duration patience) {
    return job.Await(fmt::format("{}{}\n", kFactMark, stage), patience);
  };
  if (!await("started", 60s)) {
    return {{kFailed,
             fmt::format("{} does not run a script{}", python,
                         job.Output().empty() ? "" : ": " + job.LastLine()),
             kOtherPython}};
  }
  bus.AwaitRank();
  // Before the import, which may never end.
  const auto no_stack = bus.Lacks("stacks");
  job.Tell("\n");
  const bool finished = await("finished", 5min);  // A cold file server can take that long.
  Trial trial{.facts = FactsIn(job.Output())};
  trial.python =
      JudgePython(fmt::format("{} ({})", trial.facts["python"], python), trial.facts, no_stack);
  if (!trial.facts.contains("supported")) return trial;
  trial.torch = JudgeTorch(trial.facts, "it crashed, or took over 5 min");
  if (finished && trial.facts.contains("group"))
    trial.recorder = JudgeRecorder(trial.facts, bus.Lacks("nccl-trace"));
  return trial;
}

}  // namespace hangscope::doctor
