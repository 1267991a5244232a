// What each error means, and whose problem it is.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "schemas/payloads/ending.h"

namespace hangscope {

enum class Domain { kUnknown, kCode, kData, kResources, kHardware, kNetwork, kScheduler };
enum class Action { kUnknown, kFix, kRestart, kReplaceHost };

struct Attribution {
  Domain domain = Domain::kUnknown;
  Action action = Action::kUnknown;
};

// That is what another rank's fault looks like from here.
bool AreOfCommunication(const std::vector<Exception>& exceptions);
bool AreOfTimeout(const std::vector<Exception>& exceptions);
// The timeout of gloo, or of `work.wait`.
bool AreOfWaitForPeer(const std::vector<Exception>& exceptions);
// As in "another rank has failed".
bool SpeakOfAnothersFailure(const std::vector<Exception>& exceptions);
// The 3 of "rank 3 has failed", which may be a local rank.
RankSet FailedRankIn(const std::vector<Exception>& exceptions);
// Nothing if none of them is known.
std::optional<Attribution> AttributionOf(const std::vector<Exception>& exceptions);

// The one that a traceback ends with; nothing if there is none.
std::vector<Exception> LastExceptionIn(std::string_view traceback);

struct KnownXid {
  int32_t code = 0;
  std::string_view meaning;
  // It ends the work of every process on the GPU. Others are one process's own, which may be
  // another user's.
  bool stops_the_gpu = false;
};

KnownXid XidOf(int32_t code);

}  // namespace hangscope
