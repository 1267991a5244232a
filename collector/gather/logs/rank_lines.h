// Reads what the job's own processes say in one file: tracebacks, and the errors of PyTorch's C++
// and of NCCL.
#pragma once

#include "collector/gather/logs/log_events.h"

namespace hangscope {

class RankLines {
 public:
  // Every line that it reads has one, or lies within a traceback.
  static constexpr std::string_view kMarks[] = {kTracebackMark,
                                                "Exception ignored ",
                                                "Exception in thread ",
                                                "During handling of",
                                                "was the direct cause of",
                                                "Watchdog caught",
                                                "last enqueued",
                                                "Last enqueued",
                                                "terminated with",
                                                "what():",
                                                "async exception",
                                                "Operation timed out",
                                                "CUDA error during",
                                                "Error Snippet",
                                                "NET/IB :"};

  RankLines(const std::string& file, LogEvents& events)
      : events_(events), folders_rank_(LocalRankInPath(file)) {}

  // Returns whether the line lies within a traceback.
  bool Read(const LogLine& line, const Node& node, bool marked);
  bool HasOpenTraceback() const { return open_count_ > 0; }

 private:
  void Introduce(std::string_view body, const Node& node);
  void ReadPython(const LogLine& line, Speaker& speaker);
  void ReadTimeout(const LogLine& line, Speaker& speaker) const;
  void ReadPort(const LogLine& line, Speaker& speaker);

  LogEvents& events_;
  const int32_t folders_rank_;
  int open_count_ = 0;
  // A parent prints its child's traceback, after a line that says whose it is.
  std::vector<Speaker::Key> introduced_;
  std::string introduced_error_;
};

}  // namespace hangscope
