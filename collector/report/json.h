// The JSON forms that several reports share. Heavy: include it from .cc files only.
#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "collector/report/words/naming.h"
#include "collector/report/words/reasons.h"
#include "schemas/payloads/stacks.h"

namespace hangscope {

using Json = nlohmann::ordered_json;

// Never another world's, since a script would take them for ranks of the one shown.
inline Json ToJson(const RankSet& numbers) {
  return Naming::Shown(numbers).ToVector();
}

inline Json ToJson(const Frame& frame) {
  Json json = {{"function", frame.function}, {"file", frame.file}, {"line", frame.line}};
  if (frame.Native()) json["module"] = frame.module;
  return json;
}

inline Json ToJson(const Unanswered& unanswered) {
  return {{"ranks", ToJson(unanswered.ranks)},
          {"who", Label(unanswered.ranks)},
          {"reason", Describe(unanswered.reason)},
          {"code", NameOf(unanswered.reason.code)}};
}

template <typename Items, typename Convert>
Json JsonArray(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

template <typename Item>
Json ToJson(const std::vector<Item>& items) {
  return JsonArray(items, [](const Item& item) { return ToJson(item); });
}

struct WordedFinding;
Json FindingJson(const WordedFinding& finding);

struct Slowdown;
Json ToJson(const Slowdown& slowdown);

struct Trend;
// Of the first: null without one. The view is for the page's plots.
Json StepsJson(std::span<const Trend> trends);
Json StepsView(std::span<const Trend> trends);

struct Spot;
Json PhasesJson(const std::map<Spot, double>& shares);
Json LinesJson(const std::map<Spot, double>& shares);

struct HostDevices;
Json DevicesJson(const std::vector<HostDevices>& hosts);

// A thread's stack and state, without the threads and helpers under it.
Json GroupJson(const StackGroup& group);
// `groups`, and `other_worlds` with the same for each.
Json StacksByWorld(const StacksAnswer& stacks);

// One line of ASCII, so that no name from a job can act on a terminal.
inline std::string Serialise(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace hangscope
