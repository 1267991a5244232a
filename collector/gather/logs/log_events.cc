#include "collector/gather/logs/log_events.h"

#include <algorithm>

#include "collector/gather/logs/launcher_lines.h"
#include "collector/gather/logs/mark_finder.h"
#include "collector/gather/logs/rank_lines.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

static_assert(MarkFinder::CanFind(LauncherLines::kMarks) && MarkFinder::CanFind(RankLines::kMarks));

constexpr size_t kLongestLine = 64 << 10;

class FileReader {
 public:
  FileReader(const SavedFile& file, size_t index, LogEvents& events)
      : file_(file), index_(index), launchers_(file.path, events), ranks_(file.path, events) {}

  void Run() {
    ByteSource source = file_.Open();
    if (Has(Peek(source).substr(0, 64), std::string_view("\0", 1))) return;
    std::string begun;
    try {
      for (std::string_view piece; !(piece = source()).empty();) {
        for (size_t end = 0; (end = piece.find('\n')) != piece.npos; piece.remove_prefix(end + 1)) {
          OnLine(begun.empty() ? piece.substr(0, end) : begun += piece.substr(0, end));
          begun.clear();
        }
        // Only a progress bar gets so long, and an error would be at its end.
        if ((begun += piece).size() > kLongestLine) begun.erase(0, begun.size() - kLongestLine);
      }
    } catch (const Error&) {
      if (line_ == 0) throw;  // Otherwise it is cut off, and what came before stands.
    }
    // A last line that is cut off could say something else than it did.
    if (Has(begun, ": ") && ranks_.HasOpenTraceback() && !Has(begun, "RuntimeError")) OnLine(begun);
  }

 private:
  void OnLine(std::string_view text) {
    static const MarkFinder kFinder{LauncherLines::kMarks, RankLines::kMarks};
    constexpr int64_t kOrdinaryLines = 100;
    constexpr int64_t kMostLinesOpen = 200'000;
    ++line_;
    const bool marked = kFinder.Finds(text);
    if (marked) marked_at_ = eventful_at_ = line_;
    if (line_ == eventful_at_ + kOrdinaryLines) launchers_.OnGoingOn(line_);
    if (!marked && (!ranks_.HasOpenTraceback() || line_ - marked_at_ > kMostLinesOpen)) return;
    const std::string plain =
        WithoutColours(text.substr(text.size() - std::min(text.size(), kLongestLine)));
    const LogLine line(plain, file_.path, line_);
    const Node node{index_, line.node};
    if (marked && launchers_.Read(line, node)) return;
    if (ranks_.Read(line, node, marked)) eventful_at_ = line_;
  }

  const SavedFile& file_;
  const size_t index_;
  LauncherLines launchers_;
  RankLines ranks_;
  int64_t line_ = 0;
  int64_t marked_at_ = 0;
  int64_t eventful_at_ = 0;  // or within a traceback
};

}  // namespace

LogEvents ReadLogs(const std::vector<SavedFile>& files) {
  LogEvents events;
  for (size_t i = 0; i < files.size(); ++i) {
    try {
      FileReader(files[i], i, events).Run();
    } catch (const Error& error) {
      if (files[i].named) throw Error("cannot read {}: {}", files[i].path, error.what());
    }
  }
  return events;
}

}  // namespace hangscope
