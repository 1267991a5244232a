#include "schemas/bus/codec.h"

#include <cmath>
#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/bus/msgpack_forms.h"
#include "schemas/payloads/agent_memory.h"
#include "schemas/payloads/handlers.h"
#include "schemas/payloads/look.h"
#include "schemas/snapshot/snapshot.h"

namespace hangscope {
namespace {

constexpr size_t kFirstBytes = 1000;

struct SetsAsRuns {
  RankSet ReadSet(const msgpack::object& in) {
    std::vector<RankSet::Run> runs;
    wire::Read(in, runs, *this);
    return runs.empty() ? RankSet() : expander.Expand(runs);
  }

  RunExpander& expander;
};

template <typename T>
T As(const msgpack::object& in, RunExpander& expander) {
  T value;
  SetsAsRuns sets{expander};
  wire::Read(in, value, sets);
  return value;
}

const msgpack::object& Require(const msgpack::object& map, std::string_view key) {
  const msgpack::object* value = wire::Find(map, key);
  if (value == nullptr) throw Error("malformed message: it has no '{}'", key);
  return *value;
}

template <size_t Index = 1>
Message ConvertBody(std::string_view type, const msgpack::object& body) {
  if constexpr (Index == std::variant_size_v<Message>) {
    throw Error("malformed message: it has the unknown type '{}'", Printable(type.substr(0, 64)));
  } else {
    using Body = std::variant_alternative_t<Index, Message>;
    if (type != Body::kType) return ConvertBody<Index + 1>(type, body);
    RunExpander expander;
    return As<Body>(body, expander);
  }
}

void RequireIndex(int64_t index, int64_t lowest, size_t size) {
  if (index < lowest || index >= static_cast<int64_t>(size)) {
    throw Error("malformed message: an index lies outside its table");
  }
}

void Validate(const auto&) {}

void Validate(const RankCollectives& payload) {
  RequireIndex(payload.rank, 0, kRankLimit);
  for (const CollectiveRecord& record : payload.records) {
    RequireIndex(record.group, 0, payload.groups.size());
    RequireIndex(record.call, 0, payload.calls.size());
    RequireIndex(record.site, kNoSite, payload.sites.size());
  }
  RequireIndex(payload.setup.call, 0, Setup::kDestroy + 1);
  for (const Channel& channel : payload.channels)
    RequireIndex(channel.group, 0, payload.groups.size());
}

void Validate(const std::vector<RankCollectives>& payload) {
  for (const RankCollectives& records : payload) Validate(records);
}

// Of a Behaviour or a Summary.
void ValidateTracks(const auto& tables) {
  for (const Track& track : tables.tracks) {
    int64_t last = INT64_MIN;
    for (const Track::Stretch& stretch : track.stretches) {
      if (stretch.calls.empty() || stretch.first <= last || stretch.Last() < stretch.first)
        throw Error("malformed message: its collectives do not ascend");
      last = stretch.Last();
      for (const uint32_t call : stretch.calls) RequireIndex(call, 0, tables.calls.size());
    }
  }
}

void ValidateStance(const Stance& stance, const auto& tables) {
  for (const Stance::Group& group : stance.groups)
    RequireIndex(group.track, 0, tables.tracks.size());
  for (const Stance::Record& record : stance.records) {
    RequireIndex(record.group, 0, stance.groups.size());
    RequireIndex(record.call, 0, tables.calls.size());
  }
  RequireIndex(stance.setup.call, 0, Setup::kDestroy + 1);
}

void Validate(const Behaviour& payload) {
  ValidateTracks(payload);
  ValidateStance(payload.stance, payload);
}

void Validate(const std::vector<RankSummary>& payload) {
  for (const RankSummary& rank : payload) {
    RequireIndex(rank.position.rank, 0, kRankLimit);
    for (const Channel& channel : rank.channels) RequireIndex(channel.group, 0, rank.groups.size());
  }
}

void Validate(const Summary& summary) {
  ValidateTracks(summary);
  for (const Stance& stance : summary.stances) ValidateStance(stance, summary);
  for (const GroupSummary& group : summary.groups) {
    for (const auto& [track, ranks] : group.parts) {
      RequireIndex(track, 0, summary.tracks.size());
      RequireIndex(0, 0, std::min(summary.tracks[track].stretches.size(), ranks.size()));
    }
  }
  for (const uint32_t group : summary.memberships) {
    if (group != Summary::kNoGroup) RequireIndex(group, 0, summary.groups.size());
  }
  for (const Summary::Row& row : summary.rows) {
    RequireIndex(row.rank, 0, kRankLimit);
    RequireIndex(row.stance, 0, summary.stances.size());
    const Stance& stance = summary.stances[row.stance];
    RequireIndex(row.first_group + std::ssize(stance.groups), 0, summary.memberships.size() + 1);
    RequireIndex(row.first_mark + std::ssize(stance.records), 0, summary.marks.size() + 1);
    if (!summary.channels.contains(row.rank)) continue;
    for (const Channel& channel : summary.channels.at(row.rank))
      RequireIndex(channel.group, 0, stance.groups.size());
  }
}

void Validate(const LookAnswer& payload) {
  Validate(payload.records.answers);
  const StacksAnswer& stacks = payload.stacks.answers;
  if (payload.frames.size() != stacks.groups.size() + stacks.others.size())
    throw Error("malformed message: a stack has no frames");
}

void Validate(const RankCloseUp& payload) {
  for (const Link& link : payload.links) {
    RequireIndex(std::max(link.from, link.to), 0, payload.others.size() + 1);
    RequireIndex(link.how, 0, Link::kWorker);
  }
}

void Validate(const AgentStatus& payload) {
  for (const ProcessInfo& process : payload.processes) {
    RequireIndex(0, 0, process.memberships.size());
    RequireIndex(static_cast<int>(process.role), 0, static_cast<int>(Role::kRayNode) + 1);
    for (const Membership& membership : process.memberships) {
      RequireIndex(membership.rank, 0, kRankLimit);
      RequireIndex(membership.size, 0, kRankLimit + 1);
    }
  }
}

void Validate(const std::vector<StepHistory>& payload) {
  for (const StepHistory& history : payload) {
    const auto& [spots, samples] = history.recent;
    RequireIndex(history.rank, 0, kRankLimit);
    RequireIndex(history.rounds_per_step, 1, INT32_MAX);
    for (const Spot& spot : spots) RequireIndex(static_cast<int>(spot.phase), 0, kPhaseCount);
    for (const SpotSample& sample : samples) RequireIndex(sample.spot, 0, spots.size());
    for (const StepSpan& span : history.spans) {
      if (!std::isfinite(span.round_seconds)) throw Error("malformed message: a time is no number");
      for (const SpotTime& time : span.times) RequireIndex(time.spot, 0, spots.size());
    }
  }
}

void Validate(const RankProfile& payload) {
  RequireIndex(payload.rank, 0, kRankLimit);
  for (size_t i = 0; i < payload.nodes.size(); ++i) {
    RequireIndex(payload.nodes[i].parent, kNoNode, i);
    RequireIndex(payload.nodes[i].frame, 0, payload.frames.size());
  }
  for (const ThreadProfile& thread : payload.threads) {
    for (const StackChange& change : thread.changes) {
      RequireIndex(change.node, kNoNode, payload.nodes.size());
    }
  }
  if (payload.collectives) Validate(*payload.collectives);
  for (const CollectiveLabel& label : payload.labels) {
    RequireIndex(label.record, 0, payload.collectives ? payload.collectives->records.size() : 0);
    RequireIndex(label.name, 0, payload.names.size());
  }
  for (const UserRange& range : payload.ranges) RequireIndex(range.name, 0, payload.names.size());
  for (const GpuEvent& event : payload.gpu) RequireIndex(event.name, 0, payload.names.size());
}

}  // namespace

void Validate(const Snapshot& snapshot) {
  RequireIndex(snapshot.world_size, 0, kRankLimit + 1);
  RequireIndex(0, 0, snapshot.looks.size());
  for (const World& world : snapshot.worlds) {
    RequireIndex(world.first, 0, kRankLimit);
    RequireIndex(world.size, 0, kRankLimit - world.first + 1);
    RequireIndex(static_cast<int>(world.role), 0, static_cast<int>(Role::kRayNode));
  }
  for (const Look& look : snapshot.looks) {
    Validate(look.collectives);
    Validate(look.summary);
    for (const auto& [rank, placed] : look.directory)
      RequireIndex(rank + std::ssize(placed.next_pids), std::ssize(placed.next_pids), kRankLimit);
  }
  Validate(snapshot.with_call_sites);
  Validate(snapshot.steps);
  for (const RankCloseUp& close_up : snapshot.close_ups) Validate(close_up);
  for (const RankProfile& profile : snapshot.profiles) Validate(profile);
}

std::string EncodeMessage(const Message& message) {
  msgpack::sbuffer stream(kFirstBytes);
  std::visit(
      [&]<typename Body>(const Body& body) {
        if constexpr (wire::Struct<Body>) {
          msgpack::packer out(stream);
          out.pack_map(3).pack("v").pack(kProtocolVersion);
          wire::Write(out.pack("type").pack(Body::kType).pack("body"), body);
        }
      },
      message);
  return {stream.data(), stream.size()};
}

Message DecodeMessage(std::string_view bytes) {
  return wire::Unpack(bytes, [](const msgpack::object& map) {
    const int version = Require(map, "v").as<int>();
    if (version != kProtocolVersion) {
      throw Error("message in protocol version {}, where this program speaks {}", version,
                  kProtocolVersion);
    }
    return ConvertBody(Require(map, "type").as<std::string_view>(), Require(map, "body"));
  });
}

template <typename Payload>
std::string Encode(const Payload& payload) {
  msgpack::sbuffer stream(kFirstBytes);
  msgpack::packer out(stream);
  wire::Write(out, payload);
  return {stream.data(), stream.size()};
}

template <typename Payload>
Payload Decode(std::string_view bytes, RunExpander& expander) {
  auto payload =
      wire::Unpack(bytes, [&](const msgpack::object& in) { return As<Payload>(in, expander); });
  Validate(payload);
  return payload;
}

#define HANGSCOPE_PAYLOAD(Payload)             \
  template std::string Encode(const Payload&); \
  template Payload Decode(std::string_view, RunExpander&)

HANGSCOPE_PAYLOAD(StacksQuery);
HANGSCOPE_PAYLOAD(Stack);
HANGSCOPE_PAYLOAD(Behaviour);
HANGSCOPE_PAYLOAD(std::vector<RankSummary>);
HANGSCOPE_PAYLOAD(CollectivesQuery);
HANGSCOPE_PAYLOAD(RankCollectives);
HANGSCOPE_PAYLOAD(std::vector<RankCollectives>);
HANGSCOPE_PAYLOAD(LookQuery);
HANGSCOPE_PAYLOAD(LookAnswer);
HANGSCOPE_PAYLOAD(RankCloseUp);
HANGSCOPE_PAYLOAD(std::vector<Resource>);
HANGSCOPE_PAYLOAD(std::vector<Holding>);
HANGSCOPE_PAYLOAD(DetailsQuery);
HANGSCOPE_PAYLOAD(RankDetails);
HANGSCOPE_PAYLOAD(AgentStatus);
HANGSCOPE_PAYLOAD(std::vector<Traceback>);
HANGSCOPE_PAYLOAD(OtherProcesses);
HANGSCOPE_PAYLOAD(AgentMemory);
HANGSCOPE_PAYLOAD(ProfileQuery);
HANGSCOPE_PAYLOAD(RankProfile);
HANGSCOPE_PAYLOAD(std::vector<StepHistory>);
HANGSCOPE_PAYLOAD(HostDevices);
HANGSCOPE_PAYLOAD(TerminateQuery);
HANGSCOPE_PAYLOAD(PingAnswer);
HANGSCOPE_PAYLOAD(KnockQuery);
HANGSCOPE_PAYLOAD(KnockAnswer);
HANGSCOPE_PAYLOAD(RasQuery);
HANGSCOPE_PAYLOAD(RasAnswer);
HANGSCOPE_PAYLOAD(HandlerQuery);
HANGSCOPE_PAYLOAD(HandlerAnswer);
HANGSCOPE_PAYLOAD(HandlerList);
HANGSCOPE_PAYLOAD(Snapshot);

}  // namespace hangscope
