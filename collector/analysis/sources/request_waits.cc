// Waits between worlds and parts: for a request, or for the answer to one. Most channels do not
// show which of the two it is, so what else waits for the process has to tell.
#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "collector/analysis/sources/sources.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

const Resource& TargetOf(const StackGroup& thread) {
  static const Resource kNothing;
  return thread.states.empty() || InCommunication(thread.frames) ? kNothing
                                                                 : thread.states.front().target;
}

bool IsChannel(const Resource& target) {
  return target.kind == Resource::kPipe || target.kind == Resource::kSocket ||
         (target.kind >= Resource::kClients && target.kind <= Resource::kRayResults);
}

bool Listens(const Resource& target) {
  return target.kind == Resource::kClients || target.kind == Resource::kMessages || target.accepted;
}

// On a queue, a condition or an event that another thread serves, or in a loop that looks and naps.
bool MayAwaitItsServer(const StackGroup& main) {
  if (main.frames.empty() || main.states.empty()) return false;
  return (ShortPath(main.frames.front().file) == "threading.py" && !JoinsThread(main.frames) &&
          !InDataLoader(main.frames)) ||
         (main.states[0].call.ends_with("nanosleep") &&
          main.states[0].timer_seconds.value_or(0) <= 2);
}

// This is how a leader hands out work.
bool OnlyReceives(const Wait& wait, const Facts& facts) {
  const auto is_handout = [](std::string_view operation) {
    return operation.find("broadcast") != operation.npos ||
           operation.find("recv") != operation.npos ||
           (operation.find("scatter") != operation.npos &&
            operation.find("reduce") == operation.npos);
  };
  if (wait.type == Wait::kByStacks) return is_handout(facts[wait.waiters.First()].place->call);
  return wait.call != nullptr && is_handout(wait.call->operation);
}

class RequestFinder {
 public:
  RequestFinder(const Snapshot& snapshot, Facts& facts)
      : holdings_(snapshot.holdings), facts_(facts) {
    for (const Wait& wait : facts.waits.all) {
      (OnlyReceives(wait, facts) ? leaders_ : needed_) |= wait.missing;
      if (wait.call != nullptr && wait.call->operation.find("barrier") != std::string::npos)
        at_barrier_ |= wait.missing;
      free_ = free_ - wait.waiters;
    }
    for (const World& world : facts.worlds) {
      if (world.ray_job.empty()) continue;
      (world.role == Role::kDriver ? ray_jobs_[world.ray_job].drivers
                                   : ray_jobs_[world.ray_job].workers) |= world.Numbers() & heard_;
    }
  }

  void Run() {
    if (!ray_jobs_.empty()) AddTrainBarriers();
    AddIdleWorkers();
    for (const auto& [number, close_up] : facts_.close_ups) {
      if (free_.Contains(number) && !without_task_.Contains(number)) Add(number, close_up);
    }
    AddFronts();
    for (Wait& wait : found_) Conclude(std::move(wait));
    // A leader's followers may have followers of their own.
    for (size_t before = 0;
         std::exchange(before, facts_.awaiting_work.size()) != facts_.awaiting_work.size();) {
      for (const Wait& wait : facts_.waits.all) {
        if (Overlap(wait.missing, facts_.awaiting_work) && OnlyReceives(wait, facts_))
          facts_.awaiting_work |= wait.waiters;
      }
    }
  }

 private:
  struct RayJob {
    RankSet drivers;
    RankSet workers;
  };

  Wait::Need NeedOf(const RankSet& waiters, bool asks) const {
    if (Overlap(waiters, needed_) || (asks && Overlap(waiters, leaders_))) return Wait::kHoldsUp;
    return asks ? Wait::kAsked : Wait::kMayBeIdle;
  }

  void AddIdleWorkers() {
    for (const auto& [name, job] : ray_jobs_) {
      const RankSet idle = facts_.Where(job.workers & free_, [](const RankFacts& its) {
        return its.stack != nullptr && AwaitsRayTasks(*its.stack);
      });
      without_task_ |= idle;
      const auto has_name = [](const RankFacts& its) {
        return its.placed != nullptr && its.placed->info.ray && !its.placed->info.ray->name.empty();
      };
      // An actor that is no rank is in nobody's way while it has no task.
      for (const RankSet& some : {idle & needed_, (idle & facts_.all_ranks) - needed_}) {
        if (some.empty()) continue;
        // Its task may have come, and lack an argument that another worker owes.
        const RankSet owing = Overlap(some, needed_) ? (job.workers & free_) - idle : RankSet();
        // Other jobs can call an actor that has a name.
        found_.push_back({.waiters = some,
                          .missing = job.drivers | owing,
                          .need = NeedOf(some, false),
                          .guessed = !owing.empty() || !facts_.Where(some, has_name).empty()});
      }
    }
  }

  // ray.train.report is a barrier, which goes through an actor and so leaves no record.
  void AddTrainBarriers() {
    for (const RankSet& world : facts_.EachWorld()) {
      const RankSet inside = facts_.Where(world & free_, [](const RankFacts& its) {
        return its.stack != nullptr && InRayTrainBarrier(*its.stack);
      });
      // Nothing counts these barriers, so only one that has slept since the last look is late.
      if (inside.empty() || (world - inside - facts_.woken).empty()) continue;
      free_ = free_ - inside;
      needed_ |= world - inside;
      AddWait({.type = Wait::kByStacks,
               .waiters = inside,
               .missing = world - inside,
               .seconds = facts_[inside.First()].still_seconds},
              inside.First(), facts_);
    }
  }

  // Of a part any thread may be the one that waits, as in a server with a thread for each client.
  void Add(Rank number, const CloseUp& close_up) {
    const Resource& own = TargetOf(close_up.Last());
    const WorkSigns& work = facts_[number].work;
    if (work.network_bytes > 0 && !Listens(own)) return;
    if (IsChannel(own) && own.kind != Resource::kClients) return AddChannel(number, own);
    const bool part = !facts_.all_ranks.Contains(number);
    bool listens = Listens(own);
    for (const StackGroup& other : close_up.seen->others) {
      const Resource& target = TargetOf(other);
      if (!other.helper.empty() || !IsChannel(target) || !MayWakeAnother(other.frames, false))
        continue;
      listens |= Listens(target) && (part || MayAwaitItsServer(close_up.seen->groups.front()));
      if (part && !Listens(target) && !facts_.working.yes.Contains(number))
        AddChannel(number, target);
    }
    if (listens && part) fronts_.Add(number);
    // Some servers meet at a barrier before each request.
    if (listens && at_barrier_.Contains(number))
      facts_.communicating.no = facts_.communicating.no - RankSet{number};
    if (listens && !part && !needed_.Contains(number))
      found_.push_back({.waiters = {number}, .need = Wait::kMayBeIdle, .guessed = true});
  }

  void AddChannel(Rank number, const Resource& target) {
    Awaited& channel = facts_.channels.emplace_back(Awaited{target, {number}});
    const bool asks = target.kind == Resource::kRayResults ||
                      (target.kind == Resource::kSocket && !target.accepted && !target.paired);
    Wait wait{.awaited = &channel, .waiters = {number}, .need = NeedOf({number}, asks)};
    if (target.kind == Resource::kRayResults) {
      wait.guessed = !FindActors(channel);
    } else if (target.kind == Resource::kMessages) {
      channel.holders = Feeders(heard_ - facts_.WorldsOf({number}));
      wait.guessed = true;
      if (!facts_.all_ranks.Contains(number)) return fronts_.Add(number);
    } else {
      FindOtherEnds(channel);
    }
    wait.missing = channel.holders;
    if (!wait.missing.empty() || (Listens(target) && wait.need == Wait::kMayBeIdle))
      return found_.push_back(std::move(wait));
    // Whom it waits for is a part of the job that we cannot read.
    const bool unheard =
        target.kind == Resource::kSocket && target.shared &&
        !(holdings_.unanswered - facts_.exited - facts_.WorldsOf({number})).empty();
    if (unheard || channel.holding != nullptr || target.kind == Resource::kRayResults)
      facts_.communicating.no = facts_.communicating.no - RankSet{number};
    if (channel.holding != nullptr && channel.holding->working) {
      facts_.ranks[number].work.outsider = true;
      facts_.working.Set({number}, true);
    }
  }

  // A parent that only joins its children has their channels open, and does not use them.
  RankSet Feeders(const RankSet& among) const {
    return (among & facts_.all_ranks) |
           facts_.Where(among - facts_.all_ranks, [&](const RankFacts& its) {
             const CloseUp* close_up = facts_.CloseUpOf(facts_.NumberOf(its));
             return its.stack == nullptr || !JoinsProcesses(*its.stack) ||
                    RunsCommand(*its.stack) || close_up == nullptr || close_up->has_own_threads;
           });
  }

  void FindOtherEnds(Awaited& channel) const {
    const Rank waiter = channel.waiters.First();
    const auto asked =
        std::ranges::find_if(holdings_.asked, std::bind_front(&Resource::Is, channel.resource));
    RankSet holders;
    for (const Holding& holding : holdings_.found) {
      if (holding.resource != asked - holdings_.asked.begin() ||
          !(channel.resource.shared ||
            (facts_[waiter].placed != nullptr && holding.host == facts_[waiter].placed->host)))
        continue;
      if (holding.unread) channel.holding = &holding;
      if (heard_.Contains(holding.rank)) holders |= RankSet{holding.rank};
    }
    channel.holders = Feeders(holders - facts_.WorldsOf({waiter}) - channel.waiters);
  }

  // Returns whether its results name them. An actor without a task may be waiting for its
  // arguments.
  bool FindActors(Awaited& channel) const {
    const World* world = WorldOf(facts_.worlds, channel.waiters.First());
    if (world == nullptr || !ray_jobs_.contains(world->ray_job)) return false;
    const RankSet workers = ray_jobs_.at(world->ray_job).workers - channel.waiters;
    const RankSet named = facts_.Where(workers, [&](const RankFacts& its) {
      const auto& ray = its.placed != nullptr ? its.placed->info.ray : std::nullopt;
      return ray && !ray->actor.empty() &&
             channel.resource.name.find(ray->actor) != std::string::npos;
    });
    const RankSet at_task = workers - without_task_;
    channel.holders = Overlap(named, at_task) ? named & at_task : at_task;
    // An async actor runs no code while its tasks await something.
    if (channel.holders.empty()) channel.holders = named - facts_.all_ranks;
    return Overlap(named, at_task);
  }

  // We cannot see on what a server's front waits, but it does wait for a worker that has not come
  // back to where its peers take requests.
  void AddFronts() {
    RankSet waiting;
    for (const Wait& wait : found_) waiting |= wait.waiters;
    RankSet strayed;
    RankSet fronts;
    for (const Wait& wait : found_) {
      if (wait.need != Wait::kMayBeIdle || wait.awaited == nullptr ||
          !Overlap(wait.missing, fronts_ - waiting) || !Within(wait.waiters, facts_.all_ranks))
        continue;
      strayed |= (facts_.WorldsOf(wait.waiters) & free_) - waiting;
      fronts |= (wait.missing & fronts_) - waiting;
    }
    if (!strayed.empty())
      found_.push_back(
          {.waiters = fronts, .missing = strayed, .need = Wait::kMayBeIdle, .guessed = true});
  }

  void Conclude(Wait wait) {
    wait.type = Wait::kRequest;
    wait.may_need_fewer = true;
    wait.seconds = facts_[wait.waiters.First()].still_seconds;
    facts_.elsewhere = facts_.elsewhere - wait.waiters;
    if (wait.need == Wait::kMayBeIdle) facts_.awaiting_work |= wait.waiters;
    AddWait(std::move(wait), 0, facts_);
  }

  const Holdings& holdings_;
  Facts& facts_;
  const RankSet heard_ = facts_.everyone - facts_.exited - facts_.unheard;
  RankSet free_ = heard_ - facts_.moving - facts_.stopped;
  RankSet leaders_;     // whose peers wait to receive from them
  RankSet at_barrier_;  // whose peers wait for them in one
  RankSet needed_;      // by any other wait
  std::map<std::string, RayJob> ray_jobs_;
  RankSet without_task_;
  RankSet fronts_;
  std::vector<Wait> found_;
};

}  // namespace

void AddRequestWaits(const Snapshot& snapshot, Facts& facts) {
  if (facts.compared && (facts.worlds.size() > 1 || !facts.close_ups.empty()))
    RequestFinder(snapshot, facts).Run();
}

}  // namespace hangscope
