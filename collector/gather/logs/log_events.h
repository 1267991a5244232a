// What the lines of a job's logs have said, before it is settled whose each is.
#pragma once

#include <map>
#include <set>
#include <string>

#include "collector/gather/files/saved_files.h"
#include "collector/gather/logs/traceback_reader.h"

namespace hangscope {

// Lines that come from one host, as far as their file and labels show.
using Node = std::pair<size_t, std::string>;

// Those that have the same labels too.
struct Speaker {
  struct Key {
    Node node;
    std::string worker;
    Rank rank = -1;
    auto operator<=>(const Key&) const = default;
  };
  struct Timeout {
    std::string operation;
    int64_t sequence = 0;
    int64_t elements = 0;
    Rank rank_in_group = -1;
    std::string group;
    Quote quote;
  };

  int32_t task = -1;
  int32_t local_rank = -1;
  std::string host;
  TracebackReader tracebacks;
  // The latest, or where several processes may share it, the latest few that differ.
  std::vector<PrintedError> errors;
  // The first after each failure of a launcher, since only later lines show where it restarted.
  std::vector<Timeout> timeouts;
  std::optional<std::pair<int64_t, Quote>> last_enqueued;  // in the default group
};

// As a launcher tells it.
struct Exit {
  Node node;
  Rank rank = -1;
  int32_t local_rank = -1;
  int32_t task = -1;
  std::string host;
  int32_t pid = 0;
  int32_t code = 0;  // a signal's number is negative
  bool out_of_memory = false;
  Quote quote;
};

// The turns that the job takes in one file, as numbers of lines.
struct LogCourse {
  int64_t attempt_began = 0;  // the last one; 0 unless there was a restart
  int64_t failed_at = 0;      // when a launcher last did
  int64_t cancelled_at = INT64_MAX;
  std::set<int64_t> went_on;  // each after many lines of ordinary output
};

struct LogEvents {
  static constexpr size_t kMostSpeakers = 1 << 17;

  // Whether it is of the last attempt.
  bool IsCurrent(const Quote& quote) const {
    return quote.line >= courses.at(quote.file).attempt_began;
  }
  bool FollowsCancellation(const Quote& quote) const {
    return quote.line >= courses.at(quote.file).cancelled_at;
  }

  std::map<Speaker::Key, Speaker> speakers;
  std::vector<Exit> exits;
  std::map<Node, std::map<int32_t, int64_t>> ended_by_launcher;  // the line, by pid
  std::map<std::string, HostTrouble> troubles;                   // by host
  std::optional<JobLog::Cancellation> cancellation;
  std::map<std::string, LogCourse> courses;  // by file
  bool has_launcher = false;                 // so that a task of Slurm's is a whole host
};

// Passes over a file that is not text. Throws Error only for one that was named.
LogEvents ReadLogs(const std::vector<SavedFile>& files);

}  // namespace hangscope
