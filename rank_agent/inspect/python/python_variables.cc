#include "rank_agent/inspect/python/python_variables.h"

#include <algorithm>
#include <set>
#include <utility>

#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr size_t kLongestName = 120;

PythonObjects::Members MembersOf(const PythonObjects& objects, const std::string& name,
                                 uint64_t object) try {
  const bool dict = objects.TypeName(object) == "dict";
  PythonObjects::Members members;
  for (const auto& [key, member] : dict ? objects.Entries(object) : objects.Attributes(object)) {
    if (name.size() + key.size() < kLongestName)
      members[dict ? fmt::format("{}['{}']", name, key) : fmt::format("{}.{}", name, key)] = member;
  }
  return members;
} catch (const TornRead&) {
  return {};
}

}  // namespace

PythonObjects::Members Reachable(const PythonObjects& objects, const PythonReader::Scope& scope,
                                 int depth) {
  PythonObjects::Members all = scope.variables;
  PythonObjects::Members last = all;
  std::set<uint64_t> opened;
  for (int step = 0; step < depth; ++step) {
    for (const auto& [name, object] : std::exchange(last, {})) {
      if (name.find("._") != name.npos || !opened.insert(object).second) continue;
      for (const auto& member : MembersOf(objects, name, object)) {
        if (all.size() >= kMostVariables) return all;
        all.insert(*last.insert(member).first);
      }
    }
  }
  return all;
}

std::map<std::string, std::string> PlainVariables(PythonReader& python,
                                                  const PythonReader::Thread& thread,
                                                  const Frame& function) try {
  constexpr size_t kMostFrames = 256;
  const auto find = [&] {
    for (PythonReader::Scope& scope : python.Scopes(thread, kMostFrames)) {
      if (scope.frame.function == function.function &&
          BaseName(scope.frame.file) == BaseName(function.file))
        return std::move(scope);
    }
    throw TornRead();
  };
  const auto read = [&] {
    std::map<std::string, std::string> values;
    for (const auto& [name, object] : Reachable(python.Objects(), find(), 2)) {
      try {
        if (auto value = python.Objects().PlainValue(object)) values[name] = std::move(*value);
      } catch (const TornRead&) {
        // It was freed meanwhile.
      }
    }
    return values;
  };
  // Freed memory can pass for a value, but hardly for the same one twice.
  auto values = read();
  std::erase_if(values, [again = read()](const auto& value) {
    return !again.contains(value.first) || again.at(value.first) != value.second;
  });
  return values;
} catch (const TornRead&) {
  return {};
}

}  // namespace hangscope
