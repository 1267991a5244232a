#include "collector/watchdog/job_log.h"

#include <unistd.h>

#include <deque>

#include "collector/watchdog/errands.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

class Backlog {
 public:
  void Add(int fd, std::string text) {
    constexpr size_t kMostBytes = 1 << 20;
    const std::lock_guard lock(mutex_);
    if (bytes_ > kMostBytes) return;
    bytes_ += text.size();
    pieces_.emplace_back(fd, std::move(text));
  }

  void Write() {
    std::unique_lock lock(mutex_);
    while (!pieces_.empty()) {
      const auto [fd, text] = std::move(pieces_.front());
      pieces_.pop_front();
      bytes_ -= text.size();
      lock.unlock();
      WriteAll(fd, text);
      lock.lock();
    }
  }

 private:
  std::mutex mutex_;
  std::deque<std::pair<int, std::string>> pieces_;
  size_t bytes_ = 0;
};

}  // namespace

void Print(int fd, std::string text) {
  // Never destroyed, since a write may outlast us.
  static Backlog& backlog = *new Backlog;
  static Errands& writes = *new Errands;
  backlog.Add(fd, std::move(text));
  writes.Run(std::chrono::seconds(2), [] { backlog.Write(); });
}

void Remark(std::string_view line) {
  Print(STDERR_FILENO, "hangscope: " + Printable(line) + "\n");
}

}  // namespace hangscope
