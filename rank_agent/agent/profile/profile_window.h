// One rank's part in a profile: its window on this host's clocks, and what the parts that record in
// it have in common.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "broker/client/answer.h"
#include "rank_agent/agent/processes/local_rank.h"
#include "rank_agent/ipc/rows.h"
#include "schemas/base/text.h"
#include "schemas/payloads/profile.h"

namespace hangscope {

template <typename Totals, typename Row>
struct Recording {
  Totals totals;
  std::vector<Row> rows;
  std::vector<std::string> names;
};

class ProfileWindow {
 public:
  ProfileWindow(const LocalRank& its_rank, const ProfileQuery& its_query, Answer& its_answer);

  // Returns at the window's end or the rank's, and false if nobody wants the profile any more.
  bool SleepUntil(Instant time) const;
  // From this host's wall clock.
  int64_t OffsetOf(int64_t wall_ns) const { return wall_ns - start_wall_ns_; }
  // Starts one of the probe's own handlers. Throws Error.
  ProbeCall Start(const std::string& handler, std::string subject,
                  ProbeLink::Arguments arguments = {}) const;

  // Has that handler record until the window's end. Nothing if it gave nothing. Throws Error.
  template <typename Totals, typename Row>
  std::optional<Recording<Totals, Row>> Record(const char* handler, std::string subject) const {
    ProbeCall call = Start(handler, std::move(subject));
    if (!SleepUntil(end)) return std::nullopt;
    call.Stop();
    const std::string reply = call.Rest(deadline, kMaxPartBytes).value_or("");
    std::string_view rest = reply;
    const auto totals = probe::TakeRows<Totals>(rest, 1);
    if (totals.empty()) return std::nullopt;
    auto rows = probe::TakeRows<Row>(rest, totals[0].rows);
    const auto names = Split(rest, '\0');
    return {{totals[0], std::move(rows), {names.begin(), names.end()}}};
  }

  // Any thread may call these two.
  uint32_t Name(const std::string& name);
  void Note(std::string note);

  const LocalRank& rank;
  const ProfileQuery& query;
  const Instant start;
  const Instant end;
  const Instant deadline;  // for the probe's answers
  std::atomic<bool> rank_gone = false;
  // Each part fills in members of its own.
  RankProfile profile;

 private:
  Answer& answer_;
  const int64_t start_wall_ns_;
  std::mutex mutex_;
  std::map<std::string, uint32_t> names_;
};

// Samples the rank, and runs the parts below that the query asks for. Throws Error.
void SendProfile(const LocalRank& rank, const ProfileQuery& query, Answer& answer);

// These run at the same time, and return soon after the window's end. They throw Error.
void RecordCollectives(ProfileWindow& window);
void RecordGpu(ProfileWindow& window);
void RecordRanges(ProfileWindow& window);
void RecordTorch(ProfileWindow& window);

}  // namespace hangscope
