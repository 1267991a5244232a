#include "rank_agent/inspect/proc/process_tree.h"

#include <algorithm>
#include <utility>

#include "schemas/base/text.h"

namespace hangscope {
namespace {

void Identify(pid_t pid, Descendant& process) {
  const std::string executable = ExecutablePath(pid);
  process.python = IsPython(executable);
  const std::vector<std::string> command = ReadCommandLine(pid);
  process.wrapper = IsWrapper(executable, command);
  process.spawned =
      process.stat.forked_without_exec || std::ranges::count(command, "--multiprocessing-fork") > 0;
  // Until it execs, a forked child shows its parent's environment.
  Environment environment = process.stat.forked_without_exec ? Environment() : ReadEnvironment(pid);
  process.inherited = ClaimOf(environment);
  process.title = TitleOf(command, process.python);
  // torchrun always sets the first.
  const std::string& role = environment["ROLE_NAME"];
  process.launchers_role =
      (role.empty() || role == "default" ? environment["ROLE"] : role).substr(0, 64);
  process.master_addr = environment["MASTER_ADDR"];
  process.master_port = Trim(environment["MASTER_PORT"]);
}

}  // namespace

std::vector<pid_t> AncestorsOf(pid_t pid, const Descendants& processes) {
  std::vector<pid_t> ancestors;
  // The size check ends a loop that pid reuse between two reads could make.
  while (processes.contains(pid = processes.at(pid).stat.parent) &&
         ancestors.size() < processes.size()) {
    ancestors.push_back(pid);
  }
  return ancestors;
}

std::string NameForUsers(pid_t pid, const Descendants& processes) {
  const Descendant& process = processes.at(pid);
  if (!process.launchers_role.empty() && !process.title.chosen) return process.launchers_role;
  if (!process.title.text.empty()) return process.title.text;
  for (const pid_t above : AncestorsOf(pid, processes)) {
    const Descendant& ancestor = processes.at(above);
    if (ancestor.python && !ancestor.wrapper && !ancestor.title.text.empty())
      return ancestor.title.text;
  }
  return process.stat.name;
}

Descendants& ProcessTree::Scan() {
  for (auto it = descendants_.begin(); it != descendants_.end();) {
    auto& [pid, process] = *it;
    const auto stat = ReadStat(pid);
    if (HasExited(pid, stat) || (stat && stat->start_ticks != process.stat.start_ticks)) {
      it = descendants_.erase(it);
      continue;
    }
    ++it;
    if (!stat) continue;
    const ProcessStat before = std::exchange(process.stat, *stat);
    // The span is empty in the middle of an exec, and while the process exits.
    if (stat->environment_span.second != 0 &&
        (stat->environment_span != before.environment_span ||
         stat->forked_without_exec != before.forked_without_exec)) {
      Identify(pid, process);
    } else if (stat->name != before.name) {
      process.title = TitleOf(ReadCommandLine(pid), process.python);
    }
  }
  AdoptNewProcesses();
  return descendants_;
}

void ProcessTree::AdoptNewProcesses() {
  const auto entries = ListNumbered("/proc");
  std::unordered_map<pid_t, ino_t> listed(entries.begin(), entries.end());
  std::map<pid_t, ProcessStat> strangers;
  for (auto& [pid, inode] : listed) {
    const auto seen = seen_.find(pid);
    if ((seen != seen_.end() && seen->second == inode) || descendants_.contains(pid)) continue;
    auto stat = ReadStat(pid);
    if (!stat) inode = 0;  // So that it is read again next time.
    if (stat && !stat->Dead()) strangers[pid] = std::move(*stat);
  }
  // Pids wrap, so a child may come before its parent.
  const auto adopt = [&](const auto& stranger) {
    const auto& [pid, stat] = stranger;
    if (!is_top_(pid, stat) && !descendants_.contains(stat.parent)) return false;
    Identify(pid, descendants_[pid] = {stat, ++last_slot_});
    return true;
  };
  while (std::erase_if(strangers, adopt) > 0) {
  }
  // A parent that died between two reads hides whose child this is: look again next time.
  for (const auto& [pid, stat] : strangers) {
    if (stat.parent != 0 && !seen_.contains(stat.parent)) listed.erase(pid);
  }
  seen_ = std::move(listed);
}

}  // namespace hangscope
