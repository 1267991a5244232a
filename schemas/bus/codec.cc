#include "schemas/bus/codec.h"

#include <utility>

#include "schemas/base/error.h"
#include "schemas/bus/msgpack_adaptors.h"
#include "schemas/payloads/collectives.h"
#include "schemas/payloads/handlers.h"
#include "schemas/snapshot/snapshot.h"

namespace hangscope {
namespace {

constexpr size_t kMaxDepth = 16;

struct StringStream {
  std::string bytes;
  // NOLINTNEXTLINE(readability-identifier-naming): msgpack's name
  void write(const char* data, size_t size) { bytes.append(data, size); }
};

// Parses `bytes` and gives the result to `read`. Strings point into `bytes` until converted.
template <typename Read>
auto Unpack(std::string_view bytes, Read read) {
  // Every item takes at least a byte, so a longer declared length is refused before allocating.
  const size_t most = bytes.size();
  const msgpack::unpack_limit limit(most, most / 2, most, most, most, kMaxDepth);
  const auto by_reference = [](msgpack::type::object_type, size_t, void*) { return true; };
  try {
    size_t used = 0;
    const auto handle = msgpack::unpack(bytes.data(), most, used, by_reference, nullptr, limit);
    if (used != most) throw Error("malformed message: bytes follow its end");
    return read(handle.get());
  } catch (const msgpack::unpack_error& error) {
    throw Error("malformed message: not msgpack ({})", error.what());
  } catch (const msgpack::type_error&) {
    throw Error("malformed message: a value has the wrong type");
  } catch (const std::bad_alloc&) {
    throw Error("there is not enough memory to read {} bytes of msgpack", most);
  }
}

const msgpack::object& Require(const msgpack::object& map, std::string_view key) {
  const msgpack::object* value = wire::Find(map, key);
  if (value == nullptr) throw Error("malformed message: it has no '{}'", key);
  return *value;
}

template <size_t Index = 1>
Message ConvertBody(std::string_view type, const msgpack::object& body) {
  if constexpr (Index == std::variant_size_v<Message>) {
    return {};
  } else {
    using Body = std::variant_alternative_t<Index, Message>;
    return type == Body::kType ? Message(body.as<Body>()) : ConvertBody<Index + 1>(type, body);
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

void Validate(const NodeCollectives& payload) {
  for (const RankCollectives& records : payload.ranks) Validate(records);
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

void Validate(const Snapshot& snapshot) {
  RequireIndex(snapshot.world_size, 0, kRankLimit + 1);
  RequireIndex(0, 0, snapshot.looks.size());
  for (const Look& look : snapshot.looks) {
    for (const RankCollectives& records : look.collectives) Validate(records);
  }
  for (const RankCollectives& records : snapshot.with_call_sites) Validate(records);
  for (const RankProfile& profile : snapshot.profiles) Validate(profile);
}

void Migrate(const auto&) {}

void Migrate(Snapshot& snapshot) {
  for (Look& look : snapshot.looks) {
    for (RankCollectives& records : look.collectives) {
      if (!records.making.empty())
        records.setup = {.call = Setup::kNewGroup, .needs = std::exchange(records.making, {})};
    }
  }
}

}  // namespace

std::string EncodeMessage(const Message& message) {
  StringStream stream;
  std::visit(
      [&]<typename Body>(const Body& body) {
        if constexpr (wire::Struct<Body>) {
          msgpack::packer out(stream);
          out.pack_map(3).pack("v").pack(kProtocolVersion);
          out.pack("type").pack(Body::kType).pack("body").pack(body);
        }
      },
      message);
  return std::move(stream.bytes);
}

Message DecodeMessage(std::string_view bytes) {
  return Unpack(bytes, [](const msgpack::object& map) {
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
  StringStream stream;
  msgpack::pack(stream, payload);
  return std::move(stream.bytes);
}

template <typename Payload>
Payload Decode(std::string_view bytes) {
  auto payload = Unpack(bytes, [](const msgpack::object& map) { return map.as<Payload>(); });
  Validate(payload);
  Migrate(payload);
  return payload;
}

#define HANGSCOPE_PAYLOAD(Payload)             \
  template std::string Encode(const Payload&); \
  template Payload Decode(std::string_view)

HANGSCOPE_PAYLOAD(StacksQuery);
HANGSCOPE_PAYLOAD(StacksAnswer);
HANGSCOPE_PAYLOAD(CollectivesQuery);
HANGSCOPE_PAYLOAD(RankCollectives);
HANGSCOPE_PAYLOAD(NodeCollectives);
HANGSCOPE_PAYLOAD(ProfileQuery);
HANGSCOPE_PAYLOAD(RankProfile);
HANGSCOPE_PAYLOAD(HostDevices);
HANGSCOPE_PAYLOAD(PingAnswer);
HANGSCOPE_PAYLOAD(HandlerQuery);
HANGSCOPE_PAYLOAD(HandlerAnswer);
HANGSCOPE_PAYLOAD(HandlerList);
HANGSCOPE_PAYLOAD(Snapshot);

}  // namespace hangscope
