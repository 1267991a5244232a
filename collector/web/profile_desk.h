// Takes the page's profiles, one at a time and on a thread of their own, and keeps the last few for
// their traces. Any thread may call it.
#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <memory>
#include <mutex>

#include "collector/gather/live/live_job.h"
#include "collector/report/profile_report.h"
#include "collector/web/http.h"

namespace hangscope {

struct ProfileOrder {
  ProfileQuery query;
  std::optional<RankSet> ranks;
  std::string world;

  // From the parameters of `request`, with these defaults. Throws HttpError.
  static ProfileOrder Of(const HttpRequest& request, double seconds, bool torch);
};

struct ProfileRun {
  int64_t id = 0;
  ProfileOrder order;
  std::atomic<double> fraction = 0;
  std::atomic<size_t> received = 0;
  ClusterProfile profile;  // only once the report is there
  std::shared_future<ProfileReport> report;

  bool Over() const { return report.wait_for(Duration::zero()) == std::future_status::ready; }
};

class ProfileDesk {
 public:
  // Joins the one that runs if it is the same. Throws HttpError if it is another.
  std::shared_ptr<const ProfileRun> Start(const ProfileOrder& order, const Address& broker,
                                          Duration timeout);
  // The latest for an id of 0. Null if there is none.
  std::shared_ptr<const ProfileRun> Find(int64_t id);

 private:
  std::mutex mutex_;
  std::deque<std::shared_ptr<const ProfileRun>> runs_;
};

// The gzipped trace of `ranks`, or else of as many as Perfetto can open. Throws HttpError.
HttpResponse TraceResponse(const std::shared_ptr<const ProfileRun>& run,
                           const std::optional<RankSet>& ranks);

}  // namespace hangscope
