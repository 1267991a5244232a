// LiveJob's calls of the handlers inside the ranks.
#include <algorithm>
#include <unordered_map>

#include "collector/gather/live/live_job.h"
#include "schemas/base/error.h"
#include "schemas/bus/codec.h"
#include "schemas/snapshot/rank_directory.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;
using Answers = Gathered<std::vector<HandlerAnswer>>;

// The first and the last, which are the least likely to share a fault.
std::vector<Rank> RanksToAskForTheStore(const JobRoster& roster,
                                        const std::optional<RankSet>& among) {
  const RankSet unreachable = RanksOf(roster.PlanFor(among).unreachable);
  std::vector<Rank> alive;
  std::vector<Rank> joined;
  for (const auto& [rank, placed] : roster.Directory(among)) {
    if (placed.info.state != ProcessState::kAlive || unreachable.Contains(rank)) continue;
    alive.push_back(rank);
    if (placed.info.joined) joined.push_back(rank);
  }
  std::vector<Rank>& ranks = joined.empty() ? alive : joined;
  if (ranks.size() > 2) ranks.erase(ranks.begin() + 1, ranks.end() - 1);
  return ranks;
}

}  // namespace

Answers LiveJob::AskAndMerge(const HandlerQuery& query, const std::optional<RankSet>& only,
                             Duration timeout) {
  constexpr size_t kMostBytes = 256 << 20;
  std::unordered_map<std::string, RankSet> by_text;
  size_t bytes = 0;
  const auto merge = [&](const RankSet& its_ranks, std::string_view payload) {
    std::string text = Decode<HandlerAnswer>(payload).text.value;
    const size_t more = by_text.contains(text) ? 0 : text.size();
    if (bytes + more > kMostBytes)
      throw Error("the different answers come to over {} MiB: ask fewer --ranks", kMostBytes >> 20);
    bytes += more;
    by_text[std::move(text)] |= its_ranks;
  };
  Answers gathered{{}, Ask({kHandlerCommand, Encode(query), timeout, merge}, only)};
  for (auto& [text, its_ranks] : by_text) gathered.answers.push_back({its_ranks, {text}});
  std::ranges::sort(gathered.answers, {}, [](const HandlerAnswer& answer) {
    return std::pair(answer.ranks.size(), answer.ranks.First());
  });
  return gathered;
}

Answers LiveJob::CallHandler(const HandlerQuery& query) {
  if (Encode(query).size() >= kMaxArgumentBytes)
    throw Error("a handler's arguments must come to less than {} KiB", kMaxArgumentBytes >> 10);
  // Every rank sees the same store, which thousands of new clients at once could overwhelm.
  const auto few =
      query.name == kStoreHandler ? RanksToAskForTheStore(Roster(), ranks_) : std::vector<Rank>();
  if (few.empty()) return AskAndMerge(query, {}, timeout_);
  Answers failures;
  for (const Rank rank : few) {
    Answers gathered = AskAndMerge(query, RankSet{rank}, timeout_ / std::ssize(few));
    if (!gathered.answers.empty()) return gathered;
    AddUnanswered(failures.unanswered, gathered.unanswered);
  }
  return failures;
}

std::vector<ListedHandler> LiveJob::Handlers() {
  std::map<std::pair<std::string, std::string>, RankSet> ranks_of;
  const auto merge = [&](const RankSet& ranks, std::string_view payload) {
    for (const ListedHandler& handler : Decode<HandlerList>(payload).handlers)
      ranks_of[{handler.name, handler.source}] |= ranks;
  };
  Ask({kHandlersCommand, "", std::min<Duration>(timeout_, 2s), merge});
  std::vector<ListedHandler> handlers;
  handlers.reserve(ranks_of.size());
  for (const auto& [key, ranks] : ranks_of) handlers.push_back({key.first, key.second, ranks});
  return handlers;
}

}  // namespace hangscope
