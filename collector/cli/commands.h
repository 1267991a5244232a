// The collector's commands. Each returns the exit status, and throws Error if it cannot be done.
#pragma once

#include <cerrno>
#include <optional>
#include <string>
#include <vector>

#include "schemas/flags/page_settings.h"
#include "schemas/flags/watch_settings.h"
#include "schemas/payloads/profile.h"

namespace hangscope {

// `hangscope` runs this program under its own name.
inline std::string ProgramName() {
  return program_invocation_short_name == std::string_view("hangscope") ? "hangscope" : "collector";
}

struct Options {
  std::string broker;
  std::string world;
  std::optional<std::string> ranks;
  double timeout_seconds = 10;
  bool timeout_given = false;
  bool json = false;
  std::string output;

  bool explain = false;
  bool with_stacks = false;
  bool native = false;
  bool all_threads = false;
  bool full = false;
  std::string format = "text";
  bool only_active = false;
  bool all = false;
  std::string save_folder;
  bool call_sites = false;
  double duration_seconds = 5;
  ProfileQuery profile{.timeline = true};
  std::string per_rank_folder;
  std::optional<double> max_megabytes;
  std::optional<double> hang_after_seconds;
  std::vector<std::string> paths;
  std::vector<std::string> handler_words;  // its name, and then KEY=VALUE
  WatchSettings watch;
  PageSettings page;
  std::optional<std::string> launchers_job;
  std::optional<int64_t> took_over_ns;
  bool page_only = false;
};

class LiveJob;
std::optional<RankSet> ChosenRanks(const Options& options);
// With `every_world`, to all of the job unless the options narrow it; otherwise to one world.
LiveJob Connect(const Options& options, bool every_world = false);

int ShowStatus(const Options& options);
int DiagnoseJob(const Options& options);
int WatchJob(const Options& options);
int ServeJob(const Options& options);
int AnalyzeDumps(const Options& options);
int RequestStacks(const Options& options);
int RequestCollectives(const Options& options);
int RequestProfile(const Options& options);
int MergeTraces(const Options& options);
int RequestPing(const Options& options);
int RequestHandler(const Options& options);

}  // namespace hangscope
