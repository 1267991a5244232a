// Reads one process's Python tracebacks, a line at a time.
#pragma once

#include "collector/gather/logs/log_line.h"

namespace hangscope {

inline constexpr std::string_view kTracebackMark = "Traceback (most recent call last)";

// With its chain of causes.
struct PrintedError {
  std::vector<Exception> exceptions;  // as in Ending
  Stack frames;
  std::string text;
  std::vector<Quote> quotes;  // of each of the exceptions
  std::string outermost;      // function
  bool ignored = false;       // Python went on
};

class TracebackReader {
 public:
  // Returns whether the line has completed an exception, which a later one may yet add to.
  bool Read(const LogLine& line);
  // Whether it needs the next line, whatever that holds.
  bool IsOpen() const { return lines_left_ > 0; }
  const PrintedError& Last() const { return error_; }

 private:
  // What the next traceback is to the last.
  enum Next { kAnother, kIgnored, kConsequence, kCause };

  void Begin(int64_t line);
  void Place(const Exception& exception, const Quote& quote);
  bool ReadRestOfMessage(std::string_view body);
  void Keep(std::string_view body);

  PrintedError error_;
  Stack frames_;
  Next next_ = kAnother;
  Next reading_ = kAnother;
  int64_t ignored_at_ = 0;
  int lines_left_ = 0;
  bool in_message_ = false;
};

}  // namespace hangscope
