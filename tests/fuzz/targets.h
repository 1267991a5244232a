// One way into each parser that we wrote, for libFuzzer and for the seeded test that CI runs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hangscope::fuzz {

struct Target {
  std::string_view name;
  // Throws Error to refuse the input. Anything else that it throws is a fault.
  void (*run)(std::string_view input);
  // Valid inputs.
  std::vector<std::string> (*seeds)();
};

// What the broker and the collector read.
std::vector<Target> CollectorTargets();
// What a running collector reads from agents and browsers.
std::vector<Target> LiveTargets();
// What the agent reads from a rank and from its host.
std::vector<Target> AgentTargets();
// What a launcher reads to find its job.
std::vector<Target> LauncherTargets();

inline std::vector<Target> AllTargets() {
  std::vector<Target> targets = CollectorTargets();
  for (const Target& target : LiveTargets()) targets.push_back(target);
  for (const Target& target : AgentTargets()) targets.push_back(target);
  for (const Target& target : LauncherTargets()) targets.push_back(target);
  return targets;
}

}  // namespace hangscope::fuzz
