// Teaches msgpack the types of fields.h and rank_set.h. Heavy: include it from codec.cc only.
#pragma once

#include <array>
#include <msgpack.hpp>

#include "schemas/fields.h"
#include "schemas/rank_set.h"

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

// The value under `key`, or null.
inline const msgpack::object* Find(const msgpack::object& map, std::string_view key) {
  if (map.type != msgpack::type::MAP) throw msgpack::type_error();
  for (uint32_t i = 0; i < map.via.map.size; ++i) {
    const auto& [name, value] = map.via.map.ptr[i];
    if (name.type == msgpack::type::STR &&
        key == std::string_view(name.via.str.ptr, name.via.str.size)) {
      return &value;
    }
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
        out.pack(member);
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
          found = Find(in, kKeys<T>[index]);
        } else {
          found = At(in, index);
        }
        if (found != nullptr) found->convert(member);
      });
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
