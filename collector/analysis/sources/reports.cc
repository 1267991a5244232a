// What the job says of itself through hangscope.progress, and the wait that this shows where
// nothing else shows one.
#include <algorithm>
#include <map>
#include <set>

#include "collector/analysis/sources/sources.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

// A program without Python has no files to go by, so its own code is that of the module with main.
std::optional<Frame> PlaceIn(const Stack& stack) {
  if (auto frame = InnermostUserFrame(stack)) return frame;
  const auto main = std::ranges::find(stack, "main", &Frame::function);
  if (main == stack.end()) return std::nullopt;
  return *std::ranges::find(stack, main->module, &Frame::module);
}

class HaltReader {
 public:
  HaltReader(const Look& look, const RankSet& world, Facts& facts)
      : look_(look), world_(world), facts_(facts) {
    // Those without Python too, which the other sources leave out.
    for (const StackGroup& group : look.stacks) {
      const RankSet ranks = group.ranks & present_;
      const Place& place =
          facts.places[&group.frames] = {PlaceIn(group.frames), LibraryCall(group.frames)};
      for (const Rank rank : ranks.ToVector()) facts.ranks[rank].place = &place;
      if (!ranks.empty()) by_line_[place.line] |= ranks;
      if (InCommunication(group.frames)) communicating_ |= ranks;
      if (InDeviceWait(group.frames)) on_device_ |= ranks;
      if (OutsideCommunication(group.frames)) outside_ |= ranks;
    }
    communicating_ |= facts.communicating.yes & present_;
  }

  std::optional<Wait> Run() {
    const RankSet going = (facts_.on_time | facts_.moving) & world_;
    const RankSet still = going.empty() ? present_ : halted_;
    const RankSet waiters = still & (communicating_ | on_device_);
    // Waits in MPI and CUDA spin.
    const RankSet working = (still - waiters) & facts_.working.yes;
    if (!going.empty()) return BehindTheRest(going, waiters | working);
    if (working.empty()) return Standstill(waiters);
    // One that polls for its peers looks like work too.
    if (working == world_) facts_.communicating.Set(working, false);
    return Wait{.type = Wait::kByReports,
                .waiters = present_ - working,
                .missing = working,
                .may_need_fewer = world_.size() > 1};
  }

 private:
  std::pair<int64_t, int64_t> SpanOf(const RankSet& ranks, int64_t Activity::*number) const {
    std::pair<int64_t, int64_t> span{INT64_MAX, INT64_MIN};
    for (const Rank rank : (ranks & (halted_ | facts_.on_time)).ToVector()) {
      const int64_t value = facts_[rank].activity->*number;
      span = {std::min(span.first, value), std::max(span.second, value)};
    }
    return span;
  }

  // A rank that counts in its own way, as a server may, is behind by any other distance.
  bool OneReportBehind(const RankSet& some, const RankSet& others) const {
    const auto [least, most] = SpanOf(some, &Activity::reports);
    return !some.empty() && least == most &&
           SpanOf(others, &Activity::reports) == std::pair(most + 1, most + 1) &&
           SpanOf(some, &Activity::step).second < SpanOf(others, &Activity::step).first;
  }

  bool AnyReadsSocket(const RankSet& ranks) const {
    return std::ranges::any_of(look_.stacks, [&](const StackGroup& group) {
      return std::ranges::any_of(group.states, [&](const ThreadState& state) {
        return state.call.starts_with("recv") && Overlap(state.ranks, ranks);
      });
    });
  }

  // A wait for a GPU may be for a kernel of its own, and a coordinator may wait for its workers.
  bool IsAwaitedAlone(const RankSet& odd, const RankSet& waiters) const {
    std::set<std::string> operations;
    for (const Rank rank : waiters.ToVector()) operations.insert(facts_[rank].place->call);
    return Within(waiters, communicating_) && operations.size() == 1 &&
           Within(odd, outside_ & halted_) && !AnyReadsSocket(odd) &&
           SpanOf(odd, &Activity::step).second <= SpanOf(waiters, &Activity::step).second;
  }

  // Where most have halted, they may well be waiting for those that go on.
  std::optional<Wait> BehindTheRest(const RankSet& going, const RankSet& excused) const {
    const RankSet stuck = halted_ - excused;
    if (stuck.empty() || Overlap(halted_, facts_.pausing) || halted_.size() >= going.size())
      return std::nullopt;
    // They hold up nobody, and may only have run out of work.
    return Wait{.type = Wait::kByReports, .missing = stuck, .may_need_fewer = true};
  }

  Wait Standstill(const RankSet& waiters) {
    RankSet usual;
    for (const auto& [line, ranks] : by_line_) {
      if (ranks.size() > usual.size()) usual = ranks;
    }
    if (2 * usual.size() <= present_.size() || usual == present_) usual = {};
    const RankSet odd = present_ - (waiters.empty() || waiters == present_ ? usual : waiters);
    // A place of its own does not convict a rank: it may be the one that waits for all the others.
    const bool behind = by_line_.size() == 2 && !usual.empty() && present_ == halted_ &&
                        OneReportBehind(odd, usual) && !AnyReadsSocket(odd);
    const bool alone = odd.size() == 1 && waiters == present_ - odd &&
                       (world_ == odd || IsAwaitedAlone(odd, waiters));
    Wait wait{.type = Wait::kByReports, .waiters = present_ - odd};
    if (present_ == world_ && (behind || alone)) {
      wait.missing = odd;
      facts_.communicating.Set(odd, false);
    } else {
      wait.odd = odd | (world_ - present_);
      wait.may_be_work = Overlap(facts_.unreported, world_);
    }
    return wait;
  }

  const Look& look_;
  const RankSet& world_;
  Facts& facts_;
  const RankSet halted_ = facts_.halted & world_;
  const RankSet present_ = facts_.Present(world_) - facts_.unreported;
  std::map<std::optional<Frame>, RankSet> by_line_;
  RankSet communicating_;
  RankSet on_device_;
  RankSet outside_;
};

}  // namespace

void AddWaitsByReports(const Look& look, Facts& facts) {
  const RankSet reporters = facts.Where(facts.Present(facts.all_ranks), [](const RankFacts& its) {
    return its.activity != nullptr && its.activity->reports > 0 && its.placed != nullptr &&
           !its.placed->info.ending;
  });
  facts.halted = facts.Where(reporters - facts.moving,
                             [](const RankFacts& its) { return its.placed->info.idle; });
  facts.on_time = reporters - facts.halted;
  if (!facts.compared) return;
  for (const RankSet& world : facts.EachWorld()) {
    const RankSet halted = facts.halted & world;
    if (halted.empty() || AnyWaits(facts, world)) continue;
    auto wait = HaltReader(look, world, facts).Run();
    if (!wait) continue;
    wait->seconds = facts.watched_seconds;
    for (const Rank rank : halted.ToVector())
      wait->seconds = std::min(wait->seconds, facts[rank].still_seconds);
    AddWait(std::move(*wait), facts[halted.First()].activity->reports, facts);
  }
}

}  // namespace hangscope
