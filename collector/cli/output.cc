#include "collector/cli/output.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <utility>

#include "collector/report/snapshot_folder.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

std::atomic<const Output*> innermost = nullptr;

// These stand for a file that the shell has opened, perhaps a log to be added to.
bool NamesDescriptor(const std::string& path) {
  return path == "/dev/stderr" || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/self/fd/");
}

// Even through a link that leads to nothing yet.
fs::path TargetOf(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, ignored); ++links)
    path = path.parent_path() / fs::read_symlink(path);
  return path;
}

}  // namespace

void Output::RemoveDraftsAndDie(int signal) {
  for (const Output* open = innermost; open != nullptr; open = open->outer_)
    unlink(open->draft_.c_str());
  std::signal(signal, SIG_DFL);
  raise(signal);
}

Output::Output(const std::string& path) : path_(path == "-" ? "" : path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  int fd = -1;
  if (path_.empty() || path_ == "/dev/stdout") {
    fd = dup(STDOUT_FILENO);
  } else if (NamesDescriptor(path_) || (fs::exists(status) && !fs::is_regular_file(status))) {
    fd = open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  } else if (!fs::exists(status) || access(path_.c_str(), W_OK) == 0) {
    target_ = TargetOf(path_);
    draft_ = DraftBeside(target_);
    const mode_t mode = fs::exists(status) ? static_cast<mode_t>(status.permissions()) : 0666;
    fd = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  }
  if (fd < 0) Fail(errno);
  file_ = UniqueFd(fd);
  sink_ = [this](std::string_view bytes) {
    if (failure_ == 0 && !WriteAll(file_.Get(), bytes)) failure_ = errno;
  };
  if (path_.ends_with(".gz")) sink_ = Gzipped(std::move(sink_));
  if (draft_.empty()) return;
  outer_ = innermost;
  innermost = this;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, RemoveDraftsAndDie) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

Output::~Output() {
  if (draft_.empty()) return;
  unlink(draft_.c_str());
  innermost = outer_;
}

void Output::Spare(const std::vector<std::string>& inputs) const {
  std::error_code absent;
  if (!fs::is_regular_file(path_, absent)) return;
  for (const std::string& input : inputs) {
    if (fs::equivalent(input, path_, absent))
      throw Error("{} is both read and written: choose another -o", input);
  }
}

void Output::Write(std::string_view bytes) {
  if (!bytes.empty()) sink_(bytes);
}

void Output::Commit() {
  sink_("");
  if (close(file_.Release()) != 0 && failure_ == 0) failure_ = errno;
  if (failure_ != 0) Fail(failure_);
  if (!draft_.empty() && rename(draft_.c_str(), target_.c_str()) != 0) Fail(errno);
}

void Output::Fail(int cause) const {
  throw Error("cannot write {} ({}): choose another file with -o",
              path_.empty() ? "to standard output" : path_, ErrnoText(cause));
}

void PrepareEmptyFolder(const std::string& folder, std::string_view option) {
  std::error_code problem;
  fs::create_directories(folder, problem);
  if (problem)
    throw Error("cannot create {} ({}): choose another folder with {}", folder, problem.message(),
                option);
  if (!fs::is_empty(folder))
    throw Error("{} is not empty: choose a new folder with {}", folder, option);
}

}  // namespace hangscope
