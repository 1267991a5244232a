// Stacks as lists of indices into one table of frames. The page merges them into a tree.
#include <set>

#include "collector/report/views/views.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

constexpr size_t kRarestKept = 300;
constexpr size_t kCommonestKept = 100;
constexpr size_t kFramesKeptAtEachEnd = 250;

class StacksViewer {
 public:
  void AddAll(const std::vector<StackGroup>& groups) {
    for (size_t i = 0; i < groups.size(); ++i) {
      if (i < kRarestKept || groups.size() - i <= kCommonestKept) {
        Add(groups[i]);
      } else {
        ++left_out;
      }
    }
  }

  Json frames = Json::array();
  Json stacks = Json::array();
  size_t left_out = 0;

 private:
  size_t IndexOf(const Frame& frame, bool own) {
    const auto [entry, added] = indices_.try_emplace({frame, own}, frames.size());
    if (added) {
      frames.push_back({{"text", Describe(frame)},
                        {"file", Printable(frame.Native() ? frame.module : frame.file)},
                        {"own", own},
                        {"native", frame.Native()}});
    }
    return entry->second;
  }

  // Outermost first.
  std::vector<size_t> Path(const Stack& stack) {
    const Stack own_frames = UserFrames(stack);
    const std::set<Frame> own(own_frames.begin(), own_frames.end());
    std::vector<size_t> path;
    for (size_t depth = 0; depth < stack.size(); ++depth) {
      const Frame& frame = stack[stack.size() - 1 - depth];
      if (depth < kFramesKeptAtEachEnd || stack.size() - depth <= kFramesKeptAtEachEnd) {
        path.push_back(IndexOf(frame, own.contains(frame)));
      } else if (depth == kFramesKeptAtEachEnd) {
        const size_t count = stack.size() - 2 * kFramesKeptAtEachEnd;
        path.push_back(IndexOf({Count(count, "frame") + " left out"}, true));
      }
    }
    return path;
  }

  void Add(const StackGroup& group) {
    std::vector<std::string> remarks = DescribeStates(group);
    if (!group.note.empty()) remarks.insert(remarks.begin(), Printable(group.note));
    Json stack = {{"ranks", group.ranks.ToString()},
                  {"thread", DescribeThread(group)},
                  {"path", Path(group.frames)},
                  {"remarks", remarks}};
    if (const auto& usage = group.usage) {
      stack["usage"] = {{"interval_ms", usage->interval_ms.most},
                        {"cpu_ms", usage->cpu_ms.most},
                        {"io_bytes", usage->io_bytes.most},
                        {"memory_bytes", usage->memory_bytes.most}};
    }
    stacks.push_back(std::move(stack));
  }

  std::map<std::pair<Frame, bool>, size_t> indices_;
};

}  // namespace

Json StacksView(const StacksAnswer& stacks, const std::vector<Unanswered>& unanswered) {
  StacksViewer viewer;
  viewer.AddAll(stacks.groups);
  viewer.AddAll(stacks.others);
  return {{"frames", std::move(viewer.frames)},
          {"stacks", std::move(viewer.stacks)},
          {"left_out", viewer.left_out},
          {"unanswered", UnansweredView(unanswered)}};
}

}  // namespace hangscope
