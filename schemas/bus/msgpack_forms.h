// Writes and reads the types of fields.h as msgpack. Heavy: include it from .cc files only.
#pragma once

#include <array>
#include <map>
#include <msgpack.hpp>
#include <optional>
#include <span>

#include "schemas/base/error.h"
#include "schemas/base/rank_runs.h"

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

template <typename T, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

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

template <typename T>
void Write(msgpack::packer<msgpack::sbuffer>& out, const T& value) {
  if constexpr (Struct<T>) {
    Map<T> ? out.pack_map(kFieldCount<T>) : out.pack_array(kFieldCount<T>);
    ForEachField(value, [&]([[maybe_unused]] size_t index, const auto& member) {
      if constexpr (Map<T>) out.pack(kKeys<T>[index]);
      Write(out, member);
    });
  } else if constexpr (kIs<T, std::vector>) {
    out.pack_array(value.size());
    for (const auto& item : value) Write(out, item);
  } else if constexpr (kIs<T, std::map>) {
    out.pack_map(value.size());
    for (const auto& [key, item] : value) Write(out.pack(key), item);
  } else if constexpr (kIs<T, std::optional>) {
    if (value) return Write(out, *value);
    out.pack_nil();
  } else if constexpr (std::is_same_v<T, RankSet>) {
    Write(out, value.Runs());
  } else if constexpr (std::is_same_v<T, Bytes>) {
    out.pack_bin(value.value.size()).pack_bin_body(value.value.data(), value.value.size());
  } else if constexpr (std::is_enum_v<T>) {
    out.pack(static_cast<std::underlying_type_t<T>>(value));
  } else {
    out.pack(value);
  }
}

// `Sets` has ReadSet(object), since snapshot format 1 wrote sets in its own way.
template <typename T, typename Sets>
void Read(const msgpack::object& in, T& value, Sets& sets) {
  if constexpr (Struct<T>) {
    ForEachField(value, [&](size_t index, auto& member) {
      const msgpack::object* found = nullptr;
      if constexpr (Map<T>) {
        found = Find(in, kKeys<T>[index], index);
      } else {
        found = At(in, index);
      }
      if (found != nullptr) Read(*found, member, sets);
    });
  } else if constexpr (kIs<T, std::vector>) {
    if (in.type != msgpack::type::ARRAY) throw msgpack::type_error();
    value.resize(in.via.array.size);
    for (size_t i = 0; i < value.size(); ++i) Read(in.via.array.ptr[i], value[i], sets);
  } else if constexpr (kIs<T, std::map>) {
    if (in.type != msgpack::type::MAP) throw msgpack::type_error();
    for (const auto& [key, item] : std::span(in.via.map.ptr, in.via.map.size))
      Read(item, value[key.template as<typename T::key_type>()], sets);
  } else if constexpr (kIs<T, std::optional>) {
    if (!in.is_nil()) Read(in, value.emplace(), sets);
  } else if constexpr (std::is_same_v<T, RankSet>) {
    value = sets.ReadSet(in);
  } else if constexpr (std::is_same_v<T, Bytes>) {
    in.convert(value.value);
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(in.as<std::underlying_type_t<T>>());
  } else {
    in.convert(value);
  }
}

// Parses `bytes` and gives the result to `read`. Strings point into `bytes` until converted.
template <typename Reader>
auto Unpack(std::string_view bytes, Reader read) {
  constexpr size_t kMaxDepth = 16;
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

}  // namespace hangscope::wire
