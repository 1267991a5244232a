#include "collector/analysis/sources/known_errors.h"
#include "schemas/base/text.h"

#include <algorithm>
#include <regex>

namespace hangscope {
namespace {

struct KnownError {
  std::string_view mark;  // in an exception's type or message
  Attribution attribution;
};

constexpr Attribution kBrokenHost{Domain::kHardware, Action::kReplaceHost};
constexpr Attribution kBug{Domain::kCode, Action::kFix};
constexpr Attribution kBadData{Domain::kData, Action::kFix};
constexpr Attribution kShortage{Domain::kResources, Action::kFix};
constexpr Attribution kBadLink{Domain::kNetwork, Action::kRestart};
// A kernel's bug and a failing GPU look alike. Only a second run tells them apart.
constexpr Attribution kEither{Domain::kUnknown, Action::kRestart};

// The first that matches counts. CUDA's are the texts of cudaGetErrorString, judged by the
// runtime's reference for cudaError; NCCL's are those of ncclResult_t, judged by its guide.
constexpr KnownError kErrors[] = {
    {"uncorrectable ECC error", kBrokenHost},
    // Either end of the link may be at fault.
    {"uncorrectable NVLink error", {Domain::kHardware, Action::kRestart}},
    {"Invalid access of peer GPU memory", kEither},
    {"system not yet initialized", kBrokenHost},
    {"unsupported display driver / cuda driver combination", kBrokenHost},
    {"device-side assert triggered", kBug},
    {"no kernel image is available", kBug},
    {"invalid device ordinal", kBug},
    {"invalid configuration argument", kBug},
    {"too many resources requested for launch", kBug},
    {"misaligned address", kBug},
    {"illegal memory access", kEither},
    {"illegal instruction", kEither},
    {"unspecified launch failure", kEither},
    {"launch timed out", kEither},
    {"busy or unavailable", {Domain::kResources, Action::kRestart}},
    {"out of memory", kShortage},
    {"CUBLAS_STATUS_ALLOC_FAILED", kShortage},
    {"CUDA error", kEither},
    {"CUBLAS_STATUS", kEither},
    {"CUDNN_STATUS", kEither},
    {"invalid usage", kBug},
    {"Duplicate GPU detected", kBug},
    {"op.preamble.length", kBug},
    {"MemoryError", kShortage},
    {"allocate memory", kShortage},
    {"running low on memory", kShortage},
    {"No space left on device", kShortage},
    {"Disk quota exceeded", kShortage},
    {"Too many open files", kShortage},
    {"insufficient shared memory", kShortage},
    {"killed by signal: Bus error", kShortage},
    {"killed by signal: Killed", {Domain::kResources, Action::kUnknown}},
    {"killed by signal", kEither},
    // torch.save's words for a write that failed.
    {"unexpected pos", {Domain::kResources, Action::kUnknown}},
    {"file write failed", {Domain::kResources, Action::kUnknown}},
    {"Input/output error", kEither},
    {"Stale file handle", kEither},
    {"remote process exited or there was a network error", kEither},
    {"unhandled system error", kEither},
    {"unhandled cuda error", kEither},
    {"Connection closed by peer", kEither},
    {"remote worker", kEither},
    {"No CUDA GPUs are available", kEither},
    {"CUDA driver initialization failed", kEither},
    {"CUDA unknown error", kEither},
    {"Transport endpoint is not connected", kEither},
    {"ActorDiedError", kEither},
    {"WorkerCrashedError", kEither},
    {"ConnectTimeout", kBadLink},
    {"Connection timed out", kBadLink},
    {"Connection refused", kBadLink},
    {"Server Error", kBadLink},
    {"Service Unavailable", kBadLink},
    {"ServiceUnavailable", kBadLink},
    {"SlowDown", kBadLink},
    {"ConnectionError", kBadLink},
    {"ConnectionResetError", kBadLink},
    {"ConnectionRefusedError", kBadLink},
    {"ReadTimeout", kBadLink},
    {"name resolution", kBadLink},
    {"TimeoutError", kEither},
    {"timed out", kEither},
    {"UnidentifiedImageError", kBadData},
    {"image file is truncated", kBadData},
    {"UnicodeDecodeError", kBadData},
    {"JSONDecodeError", kBadData},
    {"UnpicklingError", kBadData},
    {"BadGzipFile", kBadData},
    {"BadZipFile", kBadData},
    {"ArrowInvalid", kBadData},
    {"failed finding central directory", kBadData}};

// By NVIDIA's catalogue.
constexpr KnownXid kXids[] = {{13, "a kernel raised an exception"},
                              {31, "a bad memory access"},
                              {43, "a kernel stopped on a fault"},
                              {45, "clean-up after an earlier error"},
                              {48, "an uncorrectable memory error", true},
                              {62, "a microcontroller halted", true},
                              {63, "a memory row was remapped"},
                              {64, "remapping a memory row failed", true},
                              {74, "an NVLink error", true},
                              {79, "it fell off the bus", true},
                              {94, "a contained memory error"},
                              {95, "an uncontained memory error", true},
                              {119, "its firmware timed out", true},
                              {120, "a firmware error", true},
                              {140, "an unrecovered memory error", true},
                              {143, "it failed to start", true},
                              {154, "it needs recovery, as `nvidia-smi -q` says"}};

std::string OpeningOf(const std::vector<Exception>& exceptions) {
  constexpr size_t kMostCharacters = 300;
  return exceptions.empty() ? "" : exceptions.front().message.substr(0, kMostCharacters);
}

// A job may pass an error on inside the message of its own.
bool Mention(const std::vector<Exception>& exceptions,
             std::initializer_list<std::string_view> marks) {
  return std::ranges::any_of(exceptions, [&](const Exception& one) {
    return std::ranges::any_of(marks, [&](std::string_view mark) {
      return one.type.find(mark) != one.type.npos || one.message.find(mark) != one.message.npos;
    });
  });
}

}  // namespace

bool AreOfCommunication(const std::vector<Exception>& exceptions) {
  // A GPU's errors are its own, unless they come of reaching another's memory.
  if (Mention(exceptions, {"CUDA error: "}))
    return Mention(exceptions, {"peer GPU", "NVLink", "nvlink"});
  // NCCL's last warning, where that is plainly about this process.
  if (Mention(exceptions, {"'out of memory'", "No space left on device", "Duplicate GPU detected"}))
    return false;
  return Mention(exceptions, {"DistBackendError", "DistNetworkError", "DistStoreError"}) ||
         (Mention(exceptions, {"RuntimeError"}) &&
          Mention(exceptions,
                  {"gloo", "NCCL", "monitoredBarrier", "Socket Timeout", "Operation timed out!"}));
}

bool AreOfTimeout(const std::vector<Exception>& exceptions) {
  return Mention(exceptions, {"Timeout", "timeout", "timed out", "Timed out"});
}

bool AreOfWaitForPeer(const std::vector<Exception>& exceptions) {
  return Mention(exceptions, {"Timed out waiting", "Operation timed out!"});
}

bool SpeakOfAnothersFailure(const std::vector<Exception>& exceptions) {
  static const std::regex who("(other|peer|remote|some) (rank|process|worker|node)",
                              std::regex::icase);
  static const std::regex what("fail|error|exception|abort|crash|died|stop", std::regex::icase);
  const std::string words = OpeningOf(exceptions);
  return std::regex_search(words, who) && std::regex_search(words, what);
}

RankSet FailedRankIn(const std::vector<Exception>& exceptions) {
  static const std::regex pattern(R"(rank (\d{1,7}) (has )?(failed|crashed|died|raised))",
                                  std::regex::icase);
  const std::string words = OpeningOf(exceptions);
  std::smatch match;
  return std::regex_search(words, match, pattern) ? RankSet{std::stoi(match[1])} : RankSet();
}

std::optional<Attribution> AttributionOf(const std::vector<Exception>& exceptions) {
  for (const auto& [mark, attribution] : kErrors) {
    if (Mention(exceptions, {mark})) return attribution;
  }
  return std::nullopt;
}

std::vector<Exception> LastExceptionIn(std::string_view traceback) {
  const size_t last_frame = std::min(traceback.rfind("  File \""), traceback.size());
  for (const std::string_view line : Split(traceback.substr(last_frame), '\n')) {
    if (line.empty() || line.starts_with(' ')) continue;
    const size_t colon = std::min(line.find(':'), line.size());
    return {{std::string(line.substr(0, colon)),
             std::string(Trim(line.substr(std::min(colon + 1, line.size()))))}};
  }
  return {};
}

KnownXid XidOf(int32_t code) {
  // Blackwell has these in place of 74, and not all of them are fatal.
  if (code >= 144 && code <= 150) return {code, XidOf(74).meaning};
  const auto* known = std::ranges::find(kXids, code, &KnownXid::code);
  return known == std::end(kXids) ? KnownXid{code} : *known;
}

}  // namespace hangscope
