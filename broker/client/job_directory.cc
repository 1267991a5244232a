#include "broker/client/job_directory.h"

#include <algorithm>
#include <random>

#include "schemas/base/error.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

// Not the pid, which containers that share the folder have in common.
uint64_t RandomNumber() {
  std::random_device random;
  return std::uniform_int_distribution<int64_t>()(random);
}

std::optional<ListedJob> ReadListing(const fs::path& path) try {
  if (path.extension() != ".job") return std::nullopt;
  return ListedJob::Parse(RuntimeFile::Read(path).value_or(""));
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

ListedJob ListedJob::Parse(std::string_view entry) {
  const auto lines = Split(entry, '\n');
  if (lines.size() != 3) throw Error("an entry in the list of jobs has three lines");
  return {Address::Parse(lines[0]), std::string(lines[1]), std::string(lines[2])};
}

JobListing::JobListing(const ListedJob& job)
    : file_(RuntimeFile::kJob, RandomNumber(),
            Join({job.broker.ToString(), Printable(job.job), Printable(job.command)}, "\n")) {}

std::vector<ListedJob> RunningJobs() {
  std::vector<ListedJob> jobs;
  for (const fs::directory_entry& file : fs::directory_iterator(MakeRuntimeFolder())) {
    RuntimeFile::RemoveIfStale(file);
    const std::optional<ListedJob> listed = ReadListing(file);
    if (!listed) continue;
    const ListedJob& job = *listed;
    const auto same = std::ranges::find_if(jobs, [&](const ListedJob& other) {
      return other.broker == job.broker &&
             (other.job == job.job || other.job.empty() || job.job.empty());
    });
    if (same == jobs.end()) {
      jobs.push_back(job);
    } else if (same->job.empty()) {
      *same = job;
    }
  }
  std::ranges::sort(jobs, {}, [](const ListedJob& job) { return job.broker.port; });
  return jobs;
}

}  // namespace hangscope
