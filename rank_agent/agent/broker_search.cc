#include "rank_agent/agent/broker_search.h"

#include <thread>

#include "rank_agent/agent/launcher_link.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

using namespace std::chrono_literals;

// Longer than a launcher takes to restart its broker, or a link to come back from a flap.
constexpr auto kTakeOverAfter = 10s;
// One launcher's ranks start within this time of each other.
constexpr auto kTimeToStartRanks = 3s;

bool Greets(const Address& broker) {
  return Knock(broker) == Listener::kZeroMq;
}

// A host that answers, but not on the broker's port, is behind a filter, and its watchdog lives.
bool IsGone(const Address& broker) {
  if (!RouteTo(broker).link_up) return false;
  const Listener listener = Knock(broker);
  return listener == Listener::kUnreachable ? !HostAnswers(broker.host)
                                            : listener != Listener::kZeroMq;
}

}  // namespace

std::optional<Address> SharedStore(const std::map<Slot, LocalRank>& ranks, Learning learning,
                                   int64_t now_ns) {
  for (const auto& [slot, rank] : ranks) {
    const Membership& its = rank.InForce();
    const int64_t port = ParseInteger(its.store).value_or(0);
    if (rank.info.Exited() || rank.info.is_helper || its.host.empty() || port <= 0 ||
        port > UINT16_MAX)
      continue;
    Address store{its.host == "localhost" ? "127.0.0.1" : its.host, static_cast<uint16_t>(port)};
    const bool ripe =
        learning == Learning::kOnceJoined
            ? rank.info.joined && !store.IsLoopback()
            : rank.info.joined || now_ns - its.since_ns > Nanoseconds(kTimeToStartRanks);
    RankSet here;
    for (const auto& [other_slot, other] : ranks) {
      if (other.InForce().store == its.store) here.Add(other.InForce().rank);
    }
    if (ripe && (learning == Learning::kIfAlone || std::cmp_less(here.size(), its.size)))
      return store;
  }
  return std::nullopt;
}

void BrokerSearch::Run(AgentSession& session, ProcessTracker& tracker) {
  for (;; std::this_thread::sleep_for(500ms)) {
    try {
      const AgentSession::Contact contact = session.LastContact();
      Learn(contact, *tracker.Latest());
      Follow(session, contact);
    } catch (const Error&) {
      // A name that does not resolve now may do so next time.
    }
  }
}

void BrokerSearch::Introduce(const Address& broker, Hello& hello) {
  hello.on_brokers_host = IsLocal(broker);
  if (const std::string own_ip = RouteTo(broker).own_ip;
      options_.may_stand_by && !hello.on_brokers_host && !own_ip.empty())
    hello.standby = Address{own_ip, options_.home.port}.ToString();
  const std::lock_guard lock(mutex_);
  if (hello.on_brokers_host) hello.lost = lost_;
}

void BrokerSearch::Learn(const AgentSession::Contact& contact, const ProcessTracker::View& view) {
  if (options_.learning == Learning::kNever) return;
  auto store = SharedStore(view.ranks, options_.learning, WallNs());
  if (!store) store = view.started_elsewhere;
  if (!store || store == store_) return;
  if (options_.learning == Learning::kIfAlone &&
      (contact.ever_welcomed || Clock::now() - contact.heard < kTimeToStartRanks ||
       (!contact.refused && Greets(options_.home))))
    return;
  store_ = store;
  TellLauncher({AgentNews::kStoreIsAt}, *store);
}

void BrokerSearch::Follow(AgentSession& session, const AgentSession::Contact& contact) {
  const Duration silence = Clock::now() - contact.echo_due;
  const bool lost = silence > kSilentAfter;
  // The others learn that the first node is back when the standby's broker leaves.
  if (contact.broker != options_.home && (lost || IsLocal(contact.broker)) && Greets(options_.home))
    return Move(session, contact, options_.home);
  if (!lost || contact.standby.empty()) return;
  const Address standby = Address::Parse(contact.standby);
  if (!contact.appointment) {
    if (standby != contact.broker && Greets(standby)) Move(session, contact, standby);
    return;
  }
  // We may be the one that was frozen, and the echoes are waiting to be read.
  if (silence < kTakeOverAfter || !IsGone(contact.broker) ||
      session.LastContact().heard != contact.heard)
    return;
  std::unique_lock lock(mutex_);
  lost_ = contact.appointment->agents;
  lock.unlock();
  Move(session, contact, standby);
}

void BrokerSearch::Move(AgentSession& session, const AgentSession::Contact& contact,
                        const Address& broker) {
  TellLauncher({AgentNews::kBrokerIsAt, WallNs() - Nanoseconds(Clock::now() - contact.heard)},
               broker);
  session.MoveTo(broker);
}

}  // namespace hangscope
