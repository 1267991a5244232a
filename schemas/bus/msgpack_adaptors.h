// Teaches msgpack the types of fields.h and rank_set.h. Heavy: include it from codec.cc only.
#pragma once

#include <array>
#include <msgpack.hpp>

#include "schemas/base/fields.h"
#include "schemas/base/rank_set.h"
#include "schemas/payloads/collectives.h"

namespace hangscope::wire {

template <typename T>
concept Struct = requires(T value) {
  value.Fields();
};

template <typename T>
concept Map = requires {
  T::kFieldNames;
};

template <typename T>
inline constexpr size_t kFieldCount = std::tuple_size_v<decltype(std::declval<T>().Fields())>;

template <typename T>
inline constexpr auto kKeys = [] {
  std::array<std::string_view, kFieldCount<T>> keys;
  std::string_view rest = T::kFieldNames;
  for (std::string_view& key : keys) {
    rest.remove_prefix(rest.find_first_not_of(", "));
    key = rest.substr(0, rest.find(','));
    rest.remove_prefix(key.size());
  }
  return keys;
}();

// Calls visit(index, member) for each member in order.
template <typename T, typename Visit>
void ForEachField(T& value, Visit visit) {
  size_t index = 0;
  std::apply([&](auto&... members) { (visit(index++, members), ...); }, value.Fields());
}

const auto& OnTheWire(const auto& /*owner*/, const auto& member) {
  return member;
}

inline const RankSet& OnTheWire(const ProcessGroup& group, const RankSet& members) {
  static const RankSet none;
  return group.member_runs.empty() ? members : none;
}

// The value under `key`, or null. We write keys in order, so it is most often at `usual_place`.
inline const msgpack::object* Find(const msgpack::object& map, std::string_view key,
                                   size_t usual_place = 0) {
  if (map.type != msgpack::type::MAP) throw msgpack::type_error();
  const auto is_at = [&](size_t place) {
    const msgpack::object& name = map.via.map.ptr[place].key;
    return name.type == msgpack::type::STR &&
           key == std::string_view(name.via.str.ptr, name.via.str.size);
  };
  if (usual_place < map.via.map.size && is_at(usual_place))
    return &map.via.map.ptr[usual_place].val;
  for (size_t place = 0; place < map.via.map.size; ++place) {
    if (is_at(place)) return &map.via.map.ptr[place].val;
  }
  return nullptr;
}

// The item at `index`, or null.
inline const msgpack::object* At(const msgpack::object& array, size_t index) {
  if (array.type != msgpack::type::ARRAY) throw msgpack::type_error();
  return index < array.via.array.size ? &array.via.array.ptr[index] : nullptr;
}

}  // namespace hangscope::wire

namespace msgpack {
MSGPACK_API_VERSION_NAMESPACE(MSGPACK_DEFAULT_API_NS) {
  namespace adaptor {

  template <typename T>
  struct pack<T, std::enable_if_t<hangscope::wire::Struct<T>>> {
    template <typename Stream>
    packer<Stream>& operator()(packer<Stream>& out, const T& value) const {
      using namespace hangscope::wire;
      Map<T> ? out.pack_map(kFieldCount<T>) : out.pack_array(kFieldCount<T>);
      ForEachField(value, [&]([[maybe_unused]] size_t index, const auto& member) {
        if constexpr (Map<T>) out.pack(kKeys<T>[index]);
        out.pack(OnTheWire(value, member));
      });
      return out;
    }
  };

  template <typename T>
  struct convert<T, std::enable_if_t<hangscope::wire::Struct<T>>> {
    const msgpack::object& operator()(const msgpack::object& in, T& value) const {
      using namespace hangscope::wire;
      ForEachField(value, [&](size_t index, auto& member) {
        const msgpack::object* found = nullptr;
        if constexpr (Map<T>) {
          found = Find(in, kKeys<T>[index], index);
        } else {
          found = At(in, index);
        }
        if (found != nullptr) found->convert(member);
      });
      if constexpr (std::is_same_v<T, hangscope::ProcessGroup>) {
        if (!value.member_runs.empty()) value.members = ExpandRuns(value.member_runs);
      }
      return in;
    }
  };

  template <typename T>
  struct pack<T, std::enable_if_t<std::is_enum_v<T>>> {
    template <typename Stream>
    packer<Stream>& operator()(packer<Stream>& out, T value) const {
      return out.pack(static_cast<std::underlying_type_t<T>>(value));
    }
  };

  template <typename T>
  struct convert<T, std::enable_if_t<std::is_enum_v<T>>> {
    const msgpack::object& operator()(const msgpack::object& in, T& value) const {
      value = static_cast<T>(in.as<std::underlying_type_t<T>>());
      return in;
    }
  };

  template <>
  struct pack<hangscope::Bytes> {
    template <typename Stream>
    packer<Stream>& operator()(packer<Stream>& out, const hangscope::Bytes& bytes) const {
      return out.pack_bin(bytes.value.size()).pack_bin_body(bytes.value.data(), bytes.value.size());
    }
  };

  template <>
  struct convert<hangscope::Bytes> {
    const msgpack::object& operator()(const msgpack::object& in, hangscope::Bytes& bytes) const {
      in.convert(bytes.value);
      return in;
    }
  };

  template <>
  struct pack<hangscope::RankSet> {
    template <typename Stream>
    packer<Stream>& operator()(packer<Stream>& out, const hangscope::RankSet& set) const {
      out.pack_array(2 * set.Ranges().size());
      for (const auto& [first, last] : set.Ranges()) out.pack(first).pack(last);
      return out;
    }
  };

  template <>
  struct convert<hangscope::RankSet> {
    const msgpack::object& operator()(const msgpack::object& in, hangscope::RankSet& set) const {
      const auto bounds = in.as<std::vector<hangscope::Rank>>();
      if (bounds.size() % 2 != 0 || !std::is_sorted(bounds.begin(), bounds.end())) {
        throw msgpack::type_error();
      }
      for (size_t i = 0; i < bounds.size(); i += 2) set.AddRange(bounds[i], bounds[i + 1]);
      return in;
    }
  };

  }  // namespace adaptor
}
}  // namespace msgpack
