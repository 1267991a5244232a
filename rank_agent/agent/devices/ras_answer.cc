#include "rank_agent/agent/devices/ras_answer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "schemas/base/error.h"
#include "schemas/base/whole_numbers.h"

namespace hangscope {
namespace {

RasMember MemberIn(const nlohmann::json& rank) {
  constexpr int kInProgress = 7;
  RasMember member{rank.at("host"), rank.at("pid")};
  if (!rank.contains("collective_counts")) return member;
  member.launched = 0;
  for (const char* function : {"AllReduce", "AllGather", "ReduceScatter"})
    member.launched += rank.at("collective_counts").value(function, uint64_t{0}) % (1ULL << 60);
  const int error = rank.at("status").at("async_error");
  member.in_error = error != 0 && error != kInProgress;
  return member;
}

}  // namespace

RasAnswer ParseRasAnswer(std::string_view text) try {
  RasAnswer answer;
  const auto status = ParseWithWholeNumbers(text);
  for (const auto& communicator : status.at("communicators")) {
    // One that is being closed loses its members one by one.
    if (std::ranges::any_of(communicator.at("ranks"), [](const nlohmann::json& rank) {
          return rank.at("status").at("destroy_flag") || rank.at("status").at("finalize_called");
        }))
      continue;
    std::vector<RasMember>& members = answer.communicators[communicator.at("hash")];
    for (const auto& rank : communicator.at("ranks")) members.push_back(MemberIn(rank));
    for (const auto& rank : communicator.at("missing_ranks")) {
      if (rank.at("status").at("unresponsive")) members.push_back(MemberIn(rank));
    }
  }
  return answer;
} catch (const nlohmann::json::exception&) {
  throw Error("the answer of NCCL's RAS service cannot be read");
}

}  // namespace hangscope
