// Reads what launchers and Slurm say in one file: who has exited, who was ended, and when the job
// was cancelled or started again.
#pragma once

#include "collector/gather/logs/log_events.h"

namespace hangscope {

class LauncherLines {
 public:
  // Every line that it reads has one.
  static constexpr std::string_view kMarks[] = {
      "closing signal",    "Terminating process", "death signal", "failed (exitcode",
      "host      : ",      "rank      : ",        "exitcode  : ", "terminated with",
      "exits with return", "srun: error",         "CANCELLED AT", "oom_kill event",
      "oom-kill event"};

  LauncherLines(const std::string& file, LogEvents& events)
      : file_(file), events_(events), course_(events.courses[file]) {}

  // Returns whether there is no more to the line.
  bool Read(const LogLine& line, const Node& node) {
    return ReadLauncher(line, node) || ReadSlurm(line, node);
  }
  // Many lines of ordinary output have passed.
  void OnGoingOn(int64_t line);

 private:
  struct Listing {
    int32_t pid;
    size_t table;
  };

  void OnListed(const Exit& exit);
  bool ReadLauncher(const LogLine& line, const Node& node);
  bool ReadSlurm(const LogLine& line, const Node& node);
  void Cancel(const std::string& reason, const LogLine& line);

  const std::string& file_;
  LogEvents& events_;
  LogCourse& course_;
  bool may_restart_ = false;
  std::map<Node, Exit> listed_;  // in torchrun's table of failures
  std::map<std::pair<Node, Rank>, Listing> listings_;
  std::vector<int64_t> table_ends_;
  std::map<std::pair<Node, int64_t>, int64_t> failed_at_;
};

}  // namespace hangscope
