#include "collector/trace/read/torch_trace.h"

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kMostTracks = 1 << 16;
constexpr size_t kMostNames = 1 << 14;
constexpr size_t kLongestName = 200;
constexpr size_t kMostRejected = 1 << 20;
constexpr std::string_view kStep = "ProfilerStep#";

std::string_view Unquoted(std::string_view token) {
  return token.size() > 1 && token.front() == '"' ? token.substr(1, token.size() - 2) : token;
}

std::string TextArgument(const TraceEvent& event, const char* key) {
  const auto whole = nlohmann::json::parse(event.text, nullptr, false);
  const nlohmann::json::json_pointer path(std::string("/args/") + key);
  if (!whole.contains(path) || !whole[path].is_string()) return "";
  return std::string(Trim(whole[path].get<std::string>()).substr(0, kLongestName));
}

// Waits would only show who the victims are.
bool IsWork(const TraceEvent& event) {
  return event.category != "gpu_user_annotation" && !event.name.starts_with(kStep) &&
         !event.name.starts_with("nccl:") && !event.name.starts_with("c10d::") &&
         event.name != "record_param_comms";
}

// By the names that PyTorch gives its ranges, and that jobs give theirs.
std::optional<Phase> PhaseOf(std::string_view name) {
  if (name.starts_with("enumerate(DataLoader)")) return Phase::kInput;
  if (name.starts_with("Optimizer.") || name.starts_with("optimizer")) return Phase::kOptimizer;
  if (name.starts_with("autograd::engine::") || name.starts_with("backward"))
    return Phase::kBackward;
  if (name == "DistributedDataParallel.forward" || name.starts_with("forward"))
    return Phase::kForward;
  return std::nullopt;
}

class Surveyor {
 public:
  TraceSurvey Run(const ByteSource& source) && {
    EventStream stream(source);
    EventParser parser;
    for (; const auto text = stream.Next(); ++survey_.events) {
      const TraceEvent* event = parser.Parse(*text, true);
      if (event != nullptr && Add(*event)) continue;
      NoteStep(*text);
      ++(IsUtf8(*text) ? survey_.unreadable_events : survey_.events_not_utf8);
      survey_.rejected.push_back(survey_.events);
      if (survey_.rejected.size() > kMostRejected)
        throw Error("over {} of its events are malformed", kMostRejected);
      stream.Reject();
    }
    if (tracks_.empty() && survey_.events_not_utf8 > 0)
      throw Error("it is not UTF-8: save it as that");
    if (tracks_.empty()) throw Error("it has no events");
    survey_.bytes = stream.BytesRead();
    survey_.job = ReadDistributedInfo(stream.Member("distributedInfo"));
    survey_.host = Unquoted(stream.Member("host_name"));
    if (survey_.host == "null") survey_.host.clear();
    const int64_t base_ns =
        ParseWholeNumber(Trim(stream.Member("baseTimeNanoseconds"))).value_or(0);
    survey_.base_ns = std::clamp<int64_t>(base_ns, 0, INT64_MAX / 4);
    survey_.first_ns = first_ns_ + survey_.base_ns;
    survey_.collectives = std::move(collectives_).Finish(survey_.job, survey_.base_ns, first_step_);
    FinishTimes();
    NameTracks();
    return std::move(survey_);
  }

 private:
  // Even from a malformed event, since only traces that begin at the same step are paired.
  void NoteStep(std::string_view text) {
    const size_t at = text.find(kStep);
    if (at == text.npos) return;
    text.remove_prefix(at + kStep.size());
    first_step_ = std::min(first_step_, ParseInteger(text.substr(0, text.find('"'))).value_or(0));
  }

  bool Add(const TraceEvent& event) {
    if (event.phase == "M") {
      if (names_.size() > kMostTracks) return true;
      if (event.name == "thread_name")
        names_.emplace(TrackKey(event, key_), TextArgument(event, "name"));
      if (event.name == "process_labels")
        names_.emplace(Split(TrackKey(event, key_), '\0').front(), TextArgument(event, "labels"));
      return true;
    }
    const auto begin = ParseNanoseconds(event.ts);
    if (!begin) return false;
    first_ns_ = std::min(first_ns_, *begin);
    bool& on_gpu = tracks_[TrackKey(event, key_)];
    if (tracks_.size() > kMostTracks)
      throw Error("it has over {} threads and streams", kMostTracks);
    if (!event.id.empty())
      survey_.id_count = std::max(survey_.id_count, (NumberOfId(event.id) + 1) * kCategoriesOfIds);
    // The profiler's own span includes its warm-up.
    if (event.phase != "X" || event.category == "Trace") return true;

    const Interval span{*begin, *begin + LengthOf(event)};
    extent_ = {std::min(extent_.begin, span.begin), std::max(extent_.end, span.end)};
    const bool kernel = event.category == "kernel" || event.category == "Kernel";
    const bool copy = event.category == "gpu_memcpy" || event.category == "gpu_memset";
    on_gpu |= kernel || copy;
    if (kernel) gpu_.AddKernel(ParseWholeNumber(event.pid).value_or(0), event.name, span);
    if (copy) gpu_.AddCopy(ParseWholeNumber(event.pid).value_or(0), span);
    if (event.name.starts_with(kStep)) NoteStep(event.name);
    if (event.category != "gpu_user_annotation") NotePhase(event.name, span);
    if (IsCollective(event)) {
      collectives_.Add(event, span);
    } else if (IsWork(event)) {
      key_ = event.name.substr(0, kLongestName);
      if (totals_.size() < kMostNames || totals_.contains(key_))
        totals_[key_] += static_cast<double>(span.Length());
    }
    return true;
  }

  void NotePhase(std::string_view name, Interval span) {
    std::vector<int64_t>& step_ends = survey_.times.step_ends;
    if (name.starts_with(kStep) && step_ends.size() < kMostNames)
      step_ends.insert(step_ends.end(), {span.begin, span.end});
    if (const auto phase = PhaseOf(name)) phases_[*phase].push_back(span);
  }

  void FinishTimes() {
    constexpr double kLeastShare = 0.01;
    if (extent_.begin >= extent_.end) extent_ = {first_ns_, first_ns_};
    TraceTimes& times = survey_.times;
    times.window = extent_;
    times.gpu = gpu_.Over(extent_);
    times.compute = gpu_.CurveOver(extent_);
    // Each step begins as the one before it ends.
    std::ranges::sort(times.step_ends);
    for (size_t i = 1; 2 * i <= times.step_ends.size(); ++i)
      times.step_ends[i] = times.step_ends[2 * i - 1];
    if (!times.step_ends.empty()) times.step_ends.resize(times.step_ends.size() / 2 + 1);
    times.MoveBack(-survey_.base_ns);
    double rest = 1;
    for (auto& [phase, spans] : phases_) {
      rest -= times.phases[{phase}] = static_cast<double>(Covered(std::move(spans))) /
                                      static_cast<double>(std::max<int64_t>(extent_.Length(), 1));
    }
    if (!phases_.empty()) times.phases[{Phase::kOther}] = std::max(rest, 0.0);
    for (const auto& [name, total] : totals_) {
      const double share = total / static_cast<double>(std::max<int64_t>(extent_.Length(), 1));
      // A function that calls itself is counted at each depth.
      if (share >= kLeastShare) times.shares[{name}] = std::min(share, 1.0);
    }
  }

  void NameTracks() {
    std::map<std::tuple<int, size_t, std::string>, std::string> ordered;
    for (const auto& [whole_key, on_gpu] : tracks_) {
      const std::string key =
          whole_key.substr(0, whole_key.size() - (whole_key.ends_with(kPythonMark) ? 1 : 0));
      const std::string pid = key.substr(0, key.find('\0'));
      const std::string tid(Unquoted(key.substr(pid.size() + 1)));
      const bool stream = on_gpu || names_[pid].starts_with("GPU");
      const bool made_up = pid.starts_with('"');
      std::string name = names_[key];
      if (name.empty()) name = made_up ? tid : (stream ? "stream " : "thread ") + tid;
      if (stream) name = fmt::format("GPU {} {}", Unquoted(pid), name);
      if (key != whole_key) name += ": Python calls";
      ordered[{stream    ? 1
               : made_up ? 2
                         : 0,
               key.size(), whole_key}] = name.empty() ? "profiler" : name;
    }
    for (const auto& [order, name] : ordered) survey_.tracks.emplace_back(std::get<2>(order), name);
  }

  TraceSurvey survey_;
  std::string key_;
  std::unordered_map<std::string, bool> tracks_;  // whether it is a GPU's
  std::unordered_map<std::string, std::string> names_;
  std::unordered_map<std::string, double> totals_;
  int64_t first_ns_ = INT64_MAX;
  int64_t first_step_ = INT64_MAX;
  Interval extent_{INT64_MAX, INT64_MIN};
  std::map<Phase, std::vector<Interval>> phases_;
  GpuTimer gpu_;
  TorchCollectives collectives_;
};

}  // namespace

TraceSurvey SurveyTrace(const ByteSource& source) {
  return Surveyor().Run(source);
}

}  // namespace hangscope
