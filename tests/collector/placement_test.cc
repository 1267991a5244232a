#include "collector/gather/live/placement.h"

#include <algorithm>
#include <random>

#include "schemas/base/text.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

struct Claimed {
  char host;  // each has one agent
  Rank rank;
  Rank size;
  std::string store = "1";
  int64_t began = 1;
  int64_t exited = 0;
  bool stated = true;
  int32_t incarnation = 0;
  std::string stores_host = "a";
};

// `lost` says when each host that is silent was last heard.
KnownAgents AgentsOf(const std::vector<Claimed>& claims, const std::map<char, int64_t>& lost) {
  KnownAgents agents;
  std::map<char, std::vector<ProcessInfo>> reported;
  for (const Claimed& claim : claims) {
    KnownAgent& agent = agents[claim.host];
    agent.id = static_cast<unsigned char>(claim.host);
    agent.host = claim.host;
    if (lost.contains(claim.host)) {
      agent.hearing = Hearing::kSilent;
      agent.heard_ns = lost.at(claim.host);
    }
    reported[claim.host].push_back(
        {.slot = std::ssize(reported[claim.host]),
         .memberships = {{claim.rank, claim.size, claim.store, claim.stores_host, claim.stated,
                          claim.began}},
         .incarnation = claim.incarnation,
         .state = claim.exited == 0 ? ProcessState::kAlive : ProcessState::kExited,
         .joined = claim.stated,
         .exited_ns = claim.exited});
  }
  for (const auto& [host, processes] : reported) agents[host].SetProcesses(processes);
  return agents;
}

// A letter for each rank: its host, - for none, or ? if contested. The main world comes first.
std::string Placed(const KnownAgents& agents) {
  std::vector<std::string> worlds;
  for (const PlacedWorld& placed : PlaceProcesses(agents)) {
    std::string& ranks = worlds.emplace_back(placed.world.size, '-');
    for (const Holder& holder : placed.holders)
      ranks[holder.rank] = holder.rival != nullptr ? '?' : holder.agent->host[0];
  }
  return Join(worlds, " ");
}

struct PlacementCase {
  std::string what;
  std::vector<Claimed> claims;
  std::map<char, int64_t> lost;
  std::string placed;
};

TEST(Placement, Table) {
  const PlacementCase cases[] = {
      {"a node has not started", {{'a', 0, 2}}, {}, "a-"},
      {"a silent node keeps its rank", {{'a', 0, 2}, {'b', 1, 2}}, {{'b', 5}}, "ab"},
      {"a spare takes over", {{'a', 0, 2}, {'b', 1, 2}, {'c', 1, 2, "1", 9}}, {{'b', 5}}, "ac"},
      {"two living processes have one claim", {{'a', 0, 2}, {'b', 1, 2}, {'c', 1, 2}}, {}, "a?"},
      {"a stated rank beats an inherited one",
       {{'a', 0, 1, "1", 1, 0, false}, {'b', 0, 1}},
       {},
       "b"},
      {"an elastic job comes back smaller",
       {{'a', 0, 3, "1", 1, 8},
        {'b', 1, 3},
        {'c', 2, 3, "1", 1, 8},
        {'a', 0, 2, "2", 9},
        {'c', 1, 2, "2", 9}},
       {{'b', 5}},
       "ac"},
      {"a node lost before a restart is no part of it",
       {{'a', 0, 2, "1", 9, 0, true, 1}, {'b', 1, 2}},
       {{'b', 5}},
       "a-"},
      {"the larger of two worlds is the main one",
       {{'a', 0, 1, "2"}, {'a', 0, 2}, {'b', 1, 2}},
       {},
       "ab a"},
      {"of two alike, the earlier", {{'a', 0, 2, "2", 3}, {'b', 0, 2, "1", 2}}, {}, "b- a-"},
      {"nodes spell the store's host differently",
       {{'a', 0, 2, "1", 1, 0, true, 0, "localhost"}, {'b', 1, 2}},
       {},
       "ab"},
      {"each node has a world of its own at one port",
       {{'a', 0, 2, "1", 1, 0, true, 0, "localhost"},
        {'a', 1, 2, "1", 1, 0, true, 0, "localhost"},
        {'b', 0, 2, "1", 2, 0, true, 0, "localhost"},
        {'b', 1, 2, "1", 2, 0, true, 0, "localhost"}},
       {},
       "aa bb"},
  };
  for (const auto& [what, claims, lost, placed] : cases)
    EXPECT_EQ(Placed(AgentsOf(claims, lost)), placed) << what;
}

TEST(Placement, NoHistoryGivesARankToADeadProcessWhileALivingOneClaimsIt) {
  std::mt19937 random(16);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int history = 0; history < 300; ++history) {
    std::vector<Claimed> claims;
    std::map<char, int64_t> lost;
    for (int64_t time = 1; time < 25; ++time) {
      const char host = static_cast<char>('a' + below(4));
      if (const int event = below(6); event == 0) {
        lost.emplace(host, time);
      } else if (event == 1) {
        lost.erase(host);
      } else if (event == 2 && !claims.empty()) {
        Claimed& claim = claims[random() % claims.size()];
        if (claim.exited == 0 && !lost.contains(claim.host)) claim.exited = time;
      } else if (const Rank size = 2 + below(2); !lost.contains(host)) {
        claims.push_back(
            {host, below(size), size, std::to_string(below(2)), time, 0, below(4) > 0, below(2)});
      }
      const KnownAgents agents = AgentsOf(claims, lost);
      const std::vector<PlacedWorld> worlds = PlaceProcesses(agents);
      for (const Claimed& claim : claims) {
        if (claim.exited != 0 || lost.contains(claim.host)) continue;
        const auto world = std::ranges::find_if(worlds, [&](const PlacedWorld& one) {
          return one.world.size == claim.size && one.world.store == claim.store;
        });
        ASSERT_NE(world, worlds.end()) << history << " at " << time;
        const auto holder = std::ranges::find(world->holders, claim.rank, &Holder::rank);
        ASSERT_NE(holder, world->holders.end()) << history << " at " << time;
        ASSERT_TRUE(holder->agent->Heard() && !holder->kind->Exited()) << history << " at " << time;
      }
    }
  }
}

}  // namespace
}  // namespace hangscope
