#include "collector/watchdog/incident_hook.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include <csignal>
#include <set>
#include <thread>

#include "collector/report/diagnosis_report.h"
#include "collector/report/words/naming.h"
#include "collector/watchdog/errands.h"
#include "collector/watchdog/job_log.h"
#include "schemas/base/clock.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// The kernel limits a variable to 128 KiB, and half a number would name another rank.
std::string AsManyAsFit(const RankSet& ranks) {
  constexpr size_t kMostBytes = 100'000;
  const std::string text = ranks.ToString();
  return text.size() <= kMostBytes ? text : text.substr(0, text.rfind(',', kMostBytes));
}

std::vector<std::string> EnvironmentOf(const std::string& folder, const Diagnosis& diagnosis,
                                       const RankDirectory& directory) {
  constexpr size_t kMostHosts = 1024;
  const Naming naming(diagnosis.worlds);
  RankSet culprits;
  for (const Finding& finding : diagnosis.findings) culprits |= finding.culprits;
  std::set<std::string> hosts;
  for (const auto* entry : EntriesFor(directory, culprits)) {
    if (hosts.size() < kMostHosts) hosts.insert(Printable(entry->second.host));
  }
  std::map<std::string, std::string> variables = {
      {"HANGSCOPE_INCIDENT", folder},
      {"HANGSCOPE_VERDICT", DiagnosisLine(diagnosis)},
      {"HANGSCOPE_STATE", std::string(NameOf(diagnosis.state))},
      {"HANGSCOPE_KIND", std::string(NameOf(diagnosis.findings.front().kind))},
      {"HANGSCOPE_DOMAIN", std::string(NameOf(diagnosis.findings.front().attribution.domain))},
      {"HANGSCOPE_ACTION", std::string(NameOf(diagnosis.findings.front().attribution.action))},
      {"HANGSCOPE_WORLD", diagnosis.worlds.empty() ? "" : diagnosis.worlds.front().name},
      {"HANGSCOPE_CULPRITS", AsManyAsFit(Naming::Shown(culprits))},
      {"HANGSCOPE_CULPRIT_HOSTS", Join({hosts.begin(), hosts.end()}, ",")}};
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains(std::string(Split(*entry, '=').front())))
      environment.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables)
    environment.push_back(fmt::format("{}={}", name, value));
  return environment;
}

// A shell looks at it as it starts. Unlike a file's attributes, this answer is never from a cache.
bool WorkingFolderAnswers() {
  static Errands& checks = *new Errands;
  return checks.Run(std::chrono::seconds(3), [] {
    struct statfs ignored {};
    statfs(".", &ignored);
  });
}

// In a process group of its own, so that all of it can be killed, and with no signal ignored.
pid_t StartShell(std::string command, std::vector<std::string> environment) {
  const bool moves = !WorkingFolderAnswers();
  if (moves) {
    Remark("the working folder does not answer, so the --on-incident command runs in /");
    std::erase_if(environment, [](const std::string& entry) {
      return entry.starts_with("PWD=") || entry.starts_with("OLDPWD=");
    });
  }
  std::vector<char*> variables(environment.size() + 1);
  for (size_t i = 0; i < environment.size(); ++i) variables[i] = environment[i].data();
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  char* const words[] = {shell.data(), flag.data(), command.data(), nullptr};

  sigset_t all;
  sigfillset(&all);
  // It writes to our terminal from the background.
  sigdelset(&all, SIGTTOU);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  if (moves) posix_spawn_file_actions_addchdir_np(&files, "/");
  pid_t pid = 0;
  errno = posix_spawn(&pid, shell.c_str(), &files, &attributes, words, variables.data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  return pid;
}

}  // namespace

void RunIncidentHook(const WatchSettings& settings, const std::string& folder,
                     const Diagnosis& diagnosis, const RankDirectory& directory) {
  const pid_t pid = StartShell(settings.on_incident, EnvironmentOf(folder, diagnosis, directory));
  if (pid <= 0)
    return Remark(fmt::format("cannot run the --on-incident command ({})", ErrnoText()));
  const Instant deadline = Clock::now() + FromSeconds(settings.on_incident_timeout);
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (Clock::now() >= deadline) {
      kill(-pid, SIGKILL);
      // It may be in a wait that not even SIGKILL ends.
      Errands().Run(std::chrono::seconds(1), [pid] { waitpid(pid, nullptr, 0); });
      return Remark(fmt::format(
          "the --on-incident command was killed after {:g} s: raise --on-incident-timeout",
          settings.on_incident_timeout));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  if (status != 0)
    Remark(fmt::format("the --on-incident command failed with status {}",
                       WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)));
}

}  // namespace hangscope
