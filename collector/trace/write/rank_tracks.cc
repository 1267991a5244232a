#include "collector/trace/write/rank_tracks.h"

#include <fmt/core.h>

#include <map>

#include "collector/analysis/profile/traffic.h"
#include "collector/report/words/phrases.h"
#include "collector/trace/write/lanes.h"

namespace hangscope {
namespace {

// So that there is something to see, and for an arrow to point at.
constexpr int64_t kShortestNs = 1000;
constexpr std::string_view kUnfinished = R"(,"unfinished":true)";

struct SampledSlice {
  uint32_t frame;
  Interval span;
};

// A slice lasts while its function stays on the stack, whatever line it is at. Callers come before
// their callees, which is how a viewer nests slices that begin and end together.
std::vector<SampledSlice> SlicesOf(const ThreadProfile& thread, const RankProfile& profile) {
  const auto same_function = [&](uint32_t left, uint32_t right) {
    const Frame& first = profile.frames[left];
    const Frame& second = profile.frames[right];
    return left == right || (first.function == second.function && first.file == second.file);
  };
  std::vector<SampledSlice> slices;
  std::vector<size_t> open;
  std::vector<uint32_t> stack;
  for (const StackChange& change : thread.changes) {
    const int64_t now = change.offset_ns / 1000 * 1000;
    stack.clear();
    for (int32_t node = change.node; node != kNoNode; node = profile.nodes[node].parent) {
      stack.push_back(profile.nodes[node].frame);
    }
    std::ranges::reverse(stack);
    size_t kept = 0;
    while (kept < std::min(open.size(), stack.size()) &&
           same_function(slices[open[kept]].frame, stack[kept])) {
      ++kept;
    }
    for (; open.size() > kept; open.pop_back()) slices[open.back()].span.end = now;
    for (size_t depth = kept; depth < stack.size(); ++depth) {
      open.push_back(slices.size());
      slices.push_back({stack[depth], {now, now}});
    }
  }
  return slices;
}

void DrawSamples(const RankProfile& profile, TraceWriter& writer) {
  std::vector<std::string> described;
  described.reserve(profile.frames.size());
  for (const Frame& frame : profile.frames) {
    described.push_back(fmt::format(R"("name":{},"args":{{"file":{},"line":{})",
                                    JsonString(frame.function), JsonString(frame.file),
                                    frame.line));
  }
  int64_t end = 0;
  for (const ThreadProfile& thread : profile.threads) {
    if (!thread.changes.empty()) end = std::max(end, thread.changes.back().offset_ns / 1000 * 1000);
  }
  for (const ThreadProfile& thread : profile.threads) {
    const TraceTrack track = writer.NewTrack(thread.name);
    for (const auto& [frame, span] : SlicesOf(thread, profile)) {
      if (span.Length() == 0) continue;
      writer.Slice(track, span, profile.frames[frame].Native() ? "native" : "python",
                   fmt::format("{}{}}}", described[frame], span.end == end ? kUnfinished : ""));
    }
  }
}

std::string ThreadName(const RankProfile& profile, uint64_t id) {
  const auto thread = std::ranges::find(profile.threads, id, &ThreadProfile::id);
  return thread == profile.threads.end() ? fmt::format("thread {}", id) : thread->name;
}

std::vector<std::string> QuotedNames(const RankProfile& profile) {
  std::vector<std::string> names;
  names.reserve(profile.names.size());
  for (const std::string& name : profile.names) names.push_back(JsonString(name));
  return names;
}

void DrawRanges(const RankProfile& profile, TraceWriter& writer) {
  const std::vector<std::string> names = QuotedNames(profile);
  std::map<uint64_t, std::vector<PlacedSlice>> threads;
  // They come in order of their end, and of two equal ones the outer must be drawn first.
  for (size_t i = profile.ranges.size(); i-- > 0;) {
    const UserRange& range = profile.ranges[i];
    threads[range.thread].push_back({{range.begin_ns, range.end_ns}, i});
  }
  for (auto& [thread, slices] : threads) {
    PlaceInLanes(slices, true, ThreadName(profile, thread) + ": ranges", writer);
    for (const auto& [span, item, track] : slices) {
      const UserRange& range = profile.ranges[item];
      writer.Slice(track, span, "range",
                   fmt::format(R"("name":{},"args":{{{}}})", names[range.name],
                               range.unfinished ? kUnfinished.substr(1) : ""));
    }
  }
}

void DrawGpu(const RankProfile& profile, TraceWriter& writer) {
  // As torch.profiler names them.
  constexpr std::string_view kCategories[] = {"kernel", "gpu_memcpy", "gpu_memset", "cuda_runtime"};
  const std::vector<std::string> names = QuotedNames(profile);
  // The calls come first, so that each launch is known when its work is drawn.
  std::map<std::tuple<bool, uint32_t, uint32_t>, std::vector<PlacedSlice>> streams;
  for (size_t i = 0; i < profile.gpu.size(); ++i) {
    const GpuEvent& event = profile.gpu[i];
    streams[{event.kind != GpuEvent::kCall, event.device, event.stream}].push_back(
        {{event.begin_ns, std::max(event.end_ns, event.begin_ns + 2)}, i});
  }
  std::unordered_map<uint32_t, std::pair<TraceTrack, int64_t>> launches;
  for (auto& [key, slices] : streams) {
    const auto [on_device, device, stream] = key;
    PlaceInLanes(slices, !on_device,
                 on_device ? fmt::format("GPU {} stream {}", device, stream)
                           : ThreadName(profile, stream) + ": CUDA calls",
                 writer);
    for (const auto& [span, item, track] : slices) {
      const GpuEvent& event = profile.gpu[item];
      writer.Slice(track, span, kCategories[std::min(event.kind, GpuEvent::kCall)],
                   fmt::format(R"("name":{},"args":{{"correlation":{}{}{}}})", names[event.name],
                               event.correlation,
                               event.bytes > 0 ? fmt::format(R"(,"bytes":{})", event.bytes) : "",
                               event.unfinished ? kUnfinished : ""));
      const auto launch = launches.find(event.correlation);
      if (!on_device) {
        launches.try_emplace(event.correlation, track, span.begin + 1);
      } else if (launch != launches.end() && launch->second.second < span.end - 1) {
        const auto [caller, time] = launch->second;
        writer.Arrow("launch", caller, time, track, std::max(span.begin, time) + 1);
      }
    }
  }
}

void DrawUsage(const RankProfile& profile, TraceWriter& writer) {
  for (size_t i = 0; i < profile.usage.size(); ++i) {
    const UsageSample& now = profile.usage[i];
    writer.Counter("memory (MB)", now.offset_ns, static_cast<double>(now.memory_bytes) / 1e6);
    if (i + 1 == profile.usage.size() || profile.usage[i + 1].offset_ns <= now.offset_ns) continue;
    const UsageSample& next = profile.usage[i + 1];
    writer.Counter("CPU (cores)", now.offset_ns,
                   static_cast<double>(next.cpu_ns - now.cpu_ns) /
                       static_cast<double>(next.offset_ns - now.offset_ns));
  }
}

std::string CollectiveBody(const RankCollectives& records, const Stay& stay,
                           const std::string* label, int64_t start_ns) {
  constexpr std::string_view kEnds[] = {"measured", "last arrival", "unknown", "after the window"};
  const CollectiveRecord& record = records.records[stay.record];
  const ProcessGroup& group = records.groups[record.group];
  const Call& call = records.calls[record.call];
  std::string body = fmt::format(
      R"("name":{},"args":{{"operation":{},"group":{},"description":{},"sequence":{},"size":{},"bytes":{},"end":"{}")",
      JsonString(label == nullptr ? call.operation : *label), JsonString(call.operation),
      JsonString(group.name), JsonString(group.description), record.sequence,
      JsonString(Describe(call.inputs)), BytesOf(call.inputs), kEnds[stay.end]);
  if (record.entered_ns != stay.span.begin)
    AppendMicroseconds(body += R"(,"entered_us":)", record.entered_ns - start_ns);
  if (call.peer != kNoPeer) body += fmt::format(R"(,"peer":{})", call.peer);
  if (!stay.held_by.empty()) body += R"(,"waited_for":)" + JsonString(stay.held_by.Label());
  if (!call.algorithm.empty()) body += R"(,"algorithm":)" + JsonString(call.algorithm);
  if (const auto bandwidth = BandwidthOf(records, record)) {
    body += fmt::format(R"(,"algorithm_GB/s":{:.4g},"bus_GB/s":{:.4g})", bandwidth->algorithm / 1e9,
                        bandwidth->bus / 1e9);
  }
  if (stay.end == Stay::kUnfinished) body += kUnfinished;
  return body + '}';
}

}  // namespace

void BeginRank(const RankProfile& profile, TraceWriter& writer) {
  const PlacedRank placed{{.pid = profile.pid}, profile.host};
  const auto error_ms = static_cast<double>(profile.clock.error_ns) / 1e6;
  writer.BeginRank(profile.rank, Describe({profile.rank}, {{profile.rank, placed}}),
                   error_ms > 0 ? fmt::format("clock within {:.2g} ms", error_ms) : "");
}

void DrawCollectives(const RankProfile& profile, const std::vector<Stay>& stays, int64_t start_ns,
                     Arrows& arrows, TraceWriter& writer) {
  std::map<uint32_t, const std::string*> labels;
  for (const auto& [record, name] : profile.labels) labels[record] = &profile.names[name];
  std::map<uint32_t, std::vector<PlacedSlice>> groups;
  for (size_t i = 0; i < stays.size(); ++i) {
    const Stay& stay = stays[i];
    const bool estimated = stay.end == Stay::kLastArrival || stay.end == Stay::kUnknown;
    groups[profile.collectives->records[stay.record].group].push_back(
        {{stay.span.begin - start_ns, stay.span.end - start_ns + (estimated ? kShortestNs : 0)},
         i});
  }
  for (auto& [group, slices] : groups) {
    PlaceInLanes(slices, false, Describe(profile.collectives->groups[group]), writer);
    for (const auto& [span, item, track] : slices) {
      const Stay& stay = stays[item];
      writer.Slice(track, span, "collective",
                   CollectiveBody(*profile.collectives, stay, labels[stay.record], start_ns));
      arrows.Add(stay.meeting, profile.rank, track, span);
    }
  }
}

void DrawThreads(const RankProfile& profile, TraceWriter& writer) {
  DrawRanges(profile, writer);
  DrawSamples(profile, writer);
  DrawGpu(profile, writer);
  DrawUsage(profile, writer);
}

size_t DrawnSize(const RankProfile& profile, size_t stay_count) {
  size_t size = 500 * stay_count + 120 * profile.ranges.size() + 200 * profile.usage.size();
  for (const GpuEvent& event : profile.gpu) size += 250 + profile.names[event.name].size();
  for (const ThreadProfile& thread : profile.threads) {
    for (const SampledSlice& slice : SlicesOf(thread, profile)) {
      const Frame& frame = profile.frames[slice.frame];
      size += 115 + frame.function.size() + frame.file.size();
    }
  }
  return size;
}

}  // namespace hangscope
