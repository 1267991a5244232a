#include "collector/report/text/stack_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "collector/report/text/stack_lines.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kRarestShown = 8;
constexpr size_t kCommonestShown = 4;
constexpr size_t kMostOthers = 12;

using Groups = std::vector<const StackGroup*>;

RankSet RanksOf(const Groups& groups) {
  RankSet ranks;
  for (const StackGroup* group : groups) ranks |= group->ranks;
  return ranks;
}

// Null past its innermost frame.
const Frame* FrameAt(const StackGroup& group, size_t depth) {
  return depth < group.frames.size() ? &group.frames[group.frames.size() - 1 - depth] : nullptr;
}

std::string Range(const Span& span, std::string (*describe)(double)) {
  const std::string least = describe(static_cast<double>(span.least));
  const std::string most = describe(static_cast<double>(span.most));
  return least == most ? least : least + " to " + most;
}

std::string Time(double ms) {
  return DescribeSeconds(ms / 1e3);
}

class TreeWriter {
 public:
  TreeWriter(const StacksAnswer& stacks, const RankDirectory& directory, bool full)
      : stacks_(stacks), directory_(directory), full_(full) {}

  // `groups` share their frames above `depth`. The first line gets `lead`, the others `indent`.
  void Branch(const Groups& groups, size_t depth, const std::string& lead,
              const std::string& indent) {
    text += lead + Describe(RanksOf(groups), directory_) + "\n";
    const StackGroup& first = *groups.front();
    size_t fork = depth;
    while (std::ranges::all_of(groups, [&](const StackGroup* group) {
      return FrameAt(*group, fork) != nullptr && *FrameAt(*group, fork) == *FrameAt(first, fork);
    }))
      ++fork;
    Frames(first.frames, depth, fork, indent + "  ");
    if (groups.size() == 1) return Leaf(first, indent + "  ");

    std::vector<Groups> branches;
    std::map<Frame, size_t> by_frame;
    for (const StackGroup* group : groups) {
      const Frame* frame = FrameAt(*group, fork);
      const size_t index = frame == nullptr
                               ? branches.size()
                               : by_frame.try_emplace(*frame, branches.size()).first->second;
      if (index == branches.size()) branches.emplace_back();
      branches[index].push_back(group);
    }
    // They keep the order of the groups, so the branch with the rarest stack comes first.
    for (const Groups& branch : branches) {
      const bool last = &branch == &branches.back();
      Branch(branch, fork, indent + (last ? "  └─ " : "  ├─ "),
             indent + (last ? "     " : "  │  "));
    }
  }

  std::string text;

 private:
  void Frames(const Stack& stack, size_t begin, size_t end, const std::string& indent) {
    for (const std::string& line : StackLines(stack, begin, end, full_))
      text += indent + line + "\n";
  }

  void Remark(const std::string& indent, const std::string& remark) {
    if (!remark.empty()) text += indent + "= " + remark + "\n";
  }

  void Leaf(const StackGroup& group, const std::string& indent) {
    Remark(indent, group.frames.empty() && group.note.empty() ? "no Python code is running"
                                                              : Printable(group.note));
    Remark(indent, Join(DescribeStates(group), "; "));
    if (const auto& usage = group.usage) {
      Remark(indent, fmt::format("{} of CPU and {} of I/O in {}; {} of memory",
                                 Range(usage->cpu_ms, Time), Range(usage->io_bytes, DescribeBytes),
                                 Time(static_cast<double>(usage->interval_ms.most)),
                                 Range(usage->memory_bytes, DescribeBytes)));
    }
    const std::vector<StackGroup> others = GroupsOf(stacks_.others, group.ranks);
    for (size_t i = 0; i < others.size(); ++i) {
      if (i == kMostOthers && !full_) {
        text += fmt::format("{}+ {} more stacks of threads and helpers; --full shows them\n",
                            indent, others.size() - i);
        break;
      }
      const StackGroup& other = others[i];
      text += fmt::format("{}+ {}{}\n", indent, DescribeThread(other),
                          other.ranks == group.ranks ? "" : ", in " + Label(other.ranks));
      Frames(other.frames, 0, other.frames.size(), indent + "    ");
      Remark(indent + "    ", other.frames.empty() && !other.note.empty()
                                  ? Printable(other.note)
                                  : Join(DescribeStates(other), "; "));
    }
  }

  const StacksAnswer& stacks_;
  const RankDirectory& directory_;
  const bool full_;
};

}  // namespace

std::string StackTree(const StacksAnswer& stacks, const RankDirectory& directory, bool full) {
  Groups shown;
  Groups left_out;
  const size_t count = stacks.groups.size();
  for (size_t i = 0; i < count; ++i)
    (full || i < kRarestShown || count - i <= kCommonestShown ? shown : left_out)
        .push_back(&stacks.groups[i]);
  TreeWriter writer(stacks, directory, full);
  const RankSet all = RanksOf(shown) | RanksOf(left_out);
  const Worlds& worlds = Naming::Current();
  const size_t parts = worlds.empty() ? 0 : (all - RankSet::FirstN(RankCount(worlds))).size();
  writer.text = fmt::format(
      "{}{} in {}, outermost frame first\n", Count(all.size() - parts, "rank"),
      parts == 0 ? "" : fmt::format(" and {} other process{}", parts, parts == 1 ? "" : "es"),
      Count(count, "distinct stack"));
  if (!shown.empty()) writer.Branch(shown, 0, "\n", "");
  if (!left_out.empty()) {
    writer.text += fmt::format("\nAnd {}, of {}; --full shows them.\n",
                               Count(left_out.size(), "more stack"), Label(RanksOf(left_out)));
  }
  return writer.text;
}

}  // namespace hangscope
