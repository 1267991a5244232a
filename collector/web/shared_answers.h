// Lets all who ask the same question at about the same time share one request to the job.
// Any thread may call it.
#pragma once

#include <algorithm>
#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "collector/web/http.h"
#include "schemas/base/clock.h"

namespace hangscope {

class SharedAnswers {
 public:
  static constexpr size_t kMostAtOnce = 8;

  // An answer, or a failure, stands for as long as it took, from 1 to 5 s. Throws what `ask`
  // does, and HttpError if too many different questions are open.
  std::string Get(const std::string& question, const std::function<std::string()>& ask) {
    std::unique_lock lock(mutex_);
    const Instant start = Clock::now();
    std::erase_if(entries_, [&](const auto& entry) { return entry.second.expires < start; });
    if (const auto found = entries_.find(question); found != entries_.end()) {
      const std::shared_future<std::string> answer = found->second.answer;
      lock.unlock();
      return answer.get();
    }
    if (open_ == kMostAtOnce)
      throw HttpError(kTooManyRequests, "{} other requests to the job are open: try again", open_);
    ++open_;
    std::packaged_task<std::string()> task(ask);
    const std::shared_future<std::string> answer = entries_[question].answer = task.get_future();
    lock.unlock();

    task();

    lock.lock();
    --open_;
    const Instant end = Clock::now();
    entries_[question].expires = end + std::clamp<Duration>(end - start, kShortest, kLongest);
    lock.unlock();
    return answer.get();
  }

 private:
  static constexpr std::chrono::seconds kShortest{1};
  static constexpr std::chrono::seconds kLongest{5};

  struct Entry {
    std::shared_future<std::string> answer;
    Instant expires = Instant::max();
  };

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  size_t open_ = 0;
};

}  // namespace hangscope
