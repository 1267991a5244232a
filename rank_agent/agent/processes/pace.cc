#include "rank_agent/agent/processes/pace.h"

#include <functional>
#include <utility>
#include <vector>

namespace hangscope {

bool Pace::KeptUp(int64_t reports, Instant now) {
  using namespace std::chrono_literals;
  constexpr size_t kRemembered = 8;
  if (reports != reports_) {
    if (std::exchange(reports_, reports) != 0) silences_.push_back(silence_);
    if (silences_.size() > kRemembered) silences_.pop_front();
    last_news_ = now;
    silence_ = {};
    return true;
  }
  silence_ = now - last_news_;
  if (silences_.empty()) return false;
  std::vector<Duration> longest(silences_.begin(), silences_.end());
  std::ranges::sort(longest, std::greater());
  // One checkpoint among quick steps says nothing of the next step.
  const Duration usual = longest[longest.size() > 2 ? 1 : 0];
  // A step is up to a second longer than the silence that we saw.
  return usual > 0s && silence_ < 2 * (usual + 1s);
}

}  // namespace hangscope
