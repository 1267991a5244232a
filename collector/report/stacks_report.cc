#include "collector/report/stacks_report.h"

#include <algorithm>

#include "collector/report/json.h"
#include "collector/report/words/phrases.h"

namespace hangscope {
namespace {

Json StateJson(const ThreadState& state) {
  Json json = {{"ranks", ToJson(state.ranks)},
               {"state", state.state},
               {"call", state.call},
               {"target", state.target.IsLockOrKey() ? state.target.name : NameOf(state.target)}};
  if (state.target.inode != 0) json["target_inode"] = state.target.inode;
  if (state.target.pid != 0) json["target_pid"] = state.target.pid;
  return json;
}

Json UsageJson(const Usage& usage) {
  const auto seconds = [](const Span& ms) {
    return Json{static_cast<double>(ms.least) / 1e3, static_cast<double>(ms.most) / 1e3};
  };
  const auto bytes = [](const Span& span) { return Json{span.least, span.most}; };
  return {{"interval_seconds", seconds(usage.interval_ms)},
          {"cpu_seconds", seconds(usage.cpu_ms)},
          {"io_bytes", bytes(usage.io_bytes)},
          {"memory_bytes", bytes(usage.memory_bytes)}};
}

Json GroupsJson(const std::vector<StackGroup>& groups, const StacksAnswer& stacks) {
  return JsonArray(groups, [&](const StackGroup& group) {
    Json json = GroupJson(group);
    for (const char* key : {"threads", "helpers"}) json[key] = Json::array();
    for (const StackGroup& other : GroupsOf(stacks.others, group.ranks))
      json[other.helper.empty() ? "threads" : "helpers"].push_back(GroupJson(other));
    return json;
  });
}

std::string FoldedLine(const StackGroup& group) {
  std::string line;
  const auto add = [&](std::string name) {
    std::ranges::replace(name, ';', ',');
    line += (line.empty() ? "" : ";") + name;
  };
  if (const std::string thread = DescribeThread(group); !thread.empty()) add(thread);
  for (auto frame = group.frames.rbegin(); frame != group.frames.rend(); ++frame)
    add(Describe(*frame));
  return (line.empty() ? "(no frames)" : line) + " " + std::to_string(group.count) + "\n";
}

}  // namespace

Json GroupJson(const StackGroup& group) {
  Json json = {{"ranks", ToJson(group.ranks)},
               {"frames", ToJson(group.frames)},
               {"states", JsonArray(group.states, StateJson)},
               {"holding_gil", ToJson(group.holding_gil)},
               {"waiting_for_gpu", ToJson(group.waiting_for_gpu)}};
  if (!group.helper.empty()) json["helper"] = group.helper;
  if (!group.thread.empty()) json["thread"] = group.thread;
  if (!group.note.empty()) json["note"] = group.note;
  if (!group.holding_lock.empty()) json["holding_lock"] = ToJson(group.holding_lock);
  if (group.usage) json["usage"] = UsageJson(*group.usage);
  return json;
}

Json StacksByWorld(const StacksAnswer& stacks) {
  const Worlds& worlds = Naming::Current();
  if (worlds.size() < 2) return {{"groups", GroupsJson(stacks.groups, stacks)}};
  Json others = Json::array();
  for (size_t i = 1; i < worlds.size(); ++i) {
    const Naming naming(worlds, i);
    if (const auto groups = GroupsOf(stacks.groups, worlds[i].Numbers()); !groups.empty())
      others.push_back({{"world", worlds[i].name},
                        {"role", NameOf(worlds[i].role)},
                        {"groups", GroupsJson(groups, stacks)}});
  }
  return {{"groups", GroupsJson(GroupsOf(stacks.groups, worlds[0].Numbers()), stacks)},
          {"world", worlds[0].name},
          {"other_worlds", std::move(others)}};
}

std::string StacksJson(const StacksAnswer& stacks, const std::vector<Unanswered>& unanswered) {
  Json json = StacksByWorld(stacks);
  json["unanswered"] = ToJson(unanswered);
  return Serialise(json);
}

std::string StacksFolded(const StacksAnswer& stacks) {
  std::string text;
  for (const auto* groups : {&stacks.groups, &stacks.others}) {
    for (const StackGroup& group : *groups) text += FoldedLine(group);
  }
  return text;
}

}  // namespace hangscope
