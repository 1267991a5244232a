#include "collector/trace/read/trace_files.h"

#include <mutex>

#include "collector/gather/files/dump_names.h"
#include "collector/gather/files/eras.h"
#include "collector/gather/files/unpack.h"
#include "collector/trace/read/trace_runs.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"
#include "schemas/summary/operations.h"

namespace hangscope {
namespace {

struct Trace {
  SavedFile file;
  std::optional<TraceSurvey> survey;  // without its collectives
  Spool::Place collectives;
  std::string problem;
  bool ours = false;
  bool empty = false;
  Rank rank = 0;
};

class TraceChooser {
 public:
  void Read(std::vector<SavedFile> files) {
    std::erase_if(files, [](const SavedFile& file) {
      const std::string_view name = UncompressedName(BaseName(file.path));
      return !file.named && (!name.ends_with(".json") || name.starts_with('.'));
    });
    std::vector<Trace> read(files.size());
    ForEachInParallel(files.size(), [&](size_t i) { Survey(read[i] = {std::move(files[i])}); });
    for (Trace& trace : read) {
      if (trace.ours || trace.empty) harmless_to_replace_.insert(trace.file.path);
      found_.inputs.push_back(trace.file.path);
      if (trace.ours) {
        ours_.push_back(std::move(trace));
      } else {
        Keep(std::move(trace));
      }
    }
  }

  bool SomeAreMissing() const { return std::ssize(traces_) < std::max(1, WorldSize()); }

  TraceFiles AddTo(ClusterProfile& profile, const SavedFiles& files,
                   const std::optional<RankSet>& only) && {
    PassOverOurs();
    std::ranges::copy(files.Unsearched(), std::back_inserter(found_.skipped));
    std::ranges::copy(files.Sources(), std::back_inserter(found_.inputs));
    std::erase_if(found_.inputs,
                  [&](const auto& path) { return harmless_to_replace_.contains(path); });
    if (traces_.empty() && found_.skipped.empty())
      throw Error("no *.json or *.json.gz in {}", Join(files.Sources(), ", "));
    if (traces_.empty())
      throw Error("cannot read {}: {}", found_.skipped[0].path, found_.skipped[0].reason);
    Number();
    KeepNewestRun();
    found_.world_size = WorldSize();
    const std::map<Rank, Trace*> owners = Owners(only);
    const RankSet presumed = only ? RankSet() : PresumedGroup(owners);
    for (const auto& [rank, trace] : owners) {
      trace->survey->collectives = CollectivesOf(*trace);
      if (!presumed.empty()) trace->survey->collectives.groups[0].members = presumed;
      profile.Add(rank, trace->file, std::move(*trace->survey));
    }
    found_.lacking |= !files.Unsearched().empty();
    found_.lacking &= found_.world_size == 0 || std::ssize(owners) < found_.world_size;
    std::ranges::sort(found_.skipped, {}, &SkippedFile::path);
    return std::move(found_);
  }

 private:
  void Survey(Trace& trace, bool even_ours = false) try {
    ByteSource source = trace.file.Open();
    trace.empty = Peek(source).empty();
    trace.ours = Peek(source).starts_with(TraceWriter::kOpening);
    if (trace.ours && !even_ours) return;
    trace.survey = SurveyTrace(source);
    trace.survey->job.groups = {};
    const std::string collectives = Encode(std::exchange(trace.survey->collectives, {}));
    const std::lock_guard lock(mutex_);
    trace.collectives = spool_.Put(collectives);
  } catch (const Error& error) {
    trace.problem = error.what();
  }

  void Keep(Trace trace) {
    if (trace.survey) return traces_.push_back(std::move(trace));
    SetAside(trace, trace.problem);
  }

  // What --per-rank wrote can be joined again, but would double the traces that it came from.
  void PassOverOurs() {
    const bool no_others = traces_.empty();
    for (Trace& trace : ours_) {
      if (no_others && NamePattern(trace.file.path) == "rank_#.json") {
        harmless_to_replace_.erase(trace.file.path);
        Survey(trace, true);
        Keep(std::move(trace));
      } else {
        found_.skipped.push_back({trace.file.path, "it is one that hangscope has written"});
      }
    }
  }

  // Traces that say nothing of their job may be only some of it. But if one of them hardly waits,
  // no rank that is not here arrives later, and so they can stand for the group.
  RankSet PresumedGroup(const std::map<Rank, Trace*>& owners) const {
    if (WorldSize() > 0 || owners.rbegin()->first >= std::ssize(owners)) return {};
    std::set<std::string> names;
    std::set<int64_t> totals_ns;
    for (const auto& [rank, trace] : owners) {
      const RankCollectives its = CollectivesOf(*trace);
      if (its.groups.size() != 1 || !its.groups[0].members.empty()) return {};
      names.insert(its.groups[0].name);
      int64_t total_ns = 0;
      for (const CollectiveRecord& record : its.records) total_ns += DeviceNs(record);
      totals_ns.insert(total_ns);
    }
    const bool one_hardly_waits = *totals_ns.begin() < *totals_ns.rbegin() / 4;
    return names.size() == 1 && one_hardly_waits ? RankSet::FirstN(std::ssize(owners)) : RankSet();
  }

  RankCollectives CollectivesOf(const Trace& trace) const {
    return Decode<RankCollectives>(spool_.Get(trace.collectives));
  }

  Rank WorldSize() const {
    Rank size = 0;
    for (const Trace& trace : traces_) size = std::max(size, trace.survey->job.world_size);
    return size;
  }

  void SetAside(Trace& trace, std::string reason) {
    found_.skipped.push_back({trace.file.path, std::move(reason)});
    found_.lacking = true;
    trace.survey.reset();
  }

  void Number() {
    const auto states_rank = [](const Trace& trace) { return trace.survey->job.rank.has_value(); };
    const size_t stated = std::ranges::count_if(traces_, states_rank);
    std::vector<std::string> paths;
    paths.reserve(traces_.size());
    for (const Trace& trace : traces_) paths.push_back(trace.file.path);
    std::vector<std::optional<Rank>> named(paths.size());
    if (stated < paths.size()) named = RanksFromNames(paths, WorldSize());
    if (paths.size() == 1 && stated == 0 && !named[0]) named[0] = 0;
    bool names_mislead = false;
    for (size_t i = 0; i < paths.size(); ++i)
      names_mislead |=
          states_rank(traces_[i]) && named[i] && named[i] != traces_[i].survey->job.rank;
    for (size_t i = 0; i < paths.size(); ++i) {
      Trace& trace = traces_[i];
      if (states_rank(trace) || (named[i] && !names_mislead)) {
        trace.rank = trace.survey->job.rank.value_or(named[i].value_or(0));
      } else if (stated > 0) {
        SetAside(trace, "it does not say whose it is, as the others do");
      } else {
        throw Error("cannot tell whose trace {} is: rename it by its global rank, such as rank_3",
                    paths[i]);
      }
    }
    std::erase_if(traces_, [](const Trace& trace) { return !trace.survey; });
  }

  void KeepNewestRun() {
    std::vector<Interval> spans;
    std::vector<Rank> ranks;
    for (const Trace& trace : traces_) {
      spans.push_back(trace.survey->times.window);
      ranks.push_back(trace.rank);
    }
    const std::vector<int64_t> ages =
        AgesOfTraces(spans, ranks, [&](size_t i) { return CollectivesOf(traces_[i]); });
    for (size_t i = 0; i < ages.size(); ++i) {
      if (ages[i] == 0) continue;
      SetAside(traces_[i],
               fmt::format("it is from an earlier run or cycle, {} older than the newest trace",
                           DescribeGap(ages[i])));
    }
    std::erase_if(traces_, [](const Trace& trace) { return !trace.survey; });
  }

  std::map<Rank, Trace*> Owners(const std::optional<RankSet>& only) {
    const auto marks = [](const Trace& trace) {
      const TraceSurvey& its = *trace.survey;
      return std::tuple(its.times.window.begin, its.times.window.end, its.events, its.tracks);
    };
    std::map<Rank, Trace*> owners;
    for (Trace& trace : traces_) {
      if (only && !only->Contains(trace.rank)) continue;
      // A second copy does no harm.
      const Trace& owner = *owners.emplace(trace.rank, &trace).first->second;
      if (marks(owner) == marks(trace)) continue;
      throw Error("{} and {} are both traces of rank {}: give those of one job and one cycle",
                  owner.file.path, trace.file.path, trace.rank);
    }
    if (owners.empty()) throw Error("none of these traces is of {}", only->Label());
    return owners;
  }

  std::vector<Trace> traces_;
  std::vector<Trace> ours_;
  std::set<std::string> harmless_to_replace_;
  TraceFiles found_;
  std::mutex mutex_;
  Spool spool_;
};

}  // namespace

TraceFiles AddTraceFiles(const std::vector<std::string>& paths, const std::optional<RankSet>& only,
                         ClusterProfile& profile) {
  SavedFiles files(paths);
  TraceChooser chooser;
  chooser.Read(files.Take());
  if (chooser.SomeAreMissing()) chooser.Read(files.TakeFromArchives());
  return std::move(chooser).AddTo(profile, files, only);
}

}  // namespace hangscope
