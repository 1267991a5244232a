// All ranks' profiles or traces: their conclusion, and traces of any of them. Only one rank's is in
// memory at a time.
#pragma once

#include <span>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/gather/files/saved_files.h"
#include "collector/trace/read/torch_trace.h"
#include "collector/trace/write/arrows.h"
#include "schemas/payloads/unanswered.h"
#include "schemas/summary/communicators.h"

namespace hangscope {

inline constexpr size_t kMostRanksInTrace = 1024;
// Of JSON. A browser gives Perfetto about 2 GB.
inline constexpr size_t kMostTraceBytes = 1'200'000'000;

struct ProfileSummary {
  RankSet ranks;
  Interval window;
  int64_t clock_error_ns = 0;  // between any two ranks
  int64_t samples = 0;
  int64_t missed_samples = 0;
  std::vector<Unanswered> cut_short;
  std::vector<Unanswered> notes;
  ProfileConclusion conclusion;
  size_t bytes = 0;  // of a trace with all ranks, roughly
};

class ClusterProfile {
 public:
  // From an agent, for that window.
  void Add(const RankProfile& profile, const ProfileQuery& query);
  // From a file.
  void Add(Rank rank, const SavedFile& file, TraceSurvey survey);

  // Once, after all have been added.
  const ProfileSummary& Analyse(const Worlds& worlds = {});
  // All ranks if they fit. Else the culprits, one of each class, and the ranks of small classes.
  RankSet Choose(const RankSet& culprits, size_t most_bytes) const;
  // Throws Error.
  void Write(const RankSet& ranks, const TraceWriter::Sink& sink) const;

 private:
  struct Entry {
    Spool::Place place;
    std::optional<SavedFile> file;  // none for an agent's
    std::optional<TraceSurvey> survey;
    ClockOffset clock;  // of the survey's times
    bool unpaired = false;
    size_t bytes = 0;
  };

  void AlignFiles();
  // On the common clock.
  RankProfile Load(const Entry& entry) const;
  void Measure(Rank rank, Entry& entry);
  void WriteLive(const Entry& entry, Arrows& arrows, TraceWriter& writer) const;
  void WriteFiles(std::span<const Rank> ranks, Arrows& arrows, TraceWriter& writer) const;
  void Note(Rank rank, const std::string& note) {
    AddUnanswered(summary_.notes, {rank}, Reason::Other(note));
  }

  Spool spool_;
  Communicators communicators_;
  std::map<Rank, Entry> entries_;
  ProfileSummary summary_;
  std::optional<ProfileAnalysis> analysis_;
};

}  // namespace hangscope
