// The payloads of `knock`, by which an agent finds out whether a silent host is still up.
#pragma once

#include <string>
#include <vector>

#include "schemas/base/rank_set.h"

namespace hangscope {

struct KnockQuery {
  std::vector<std::string> addresses;
  HANGSCOPE_ROW(addresses)
};

struct KnockAnswer {
  enum Result : uint8_t { kNoAddress, kOwnLinkDown, kNoAnswer, kAnswered };

  Result result = kNoAddress;  // the last in this order that any address gave
  HANGSCOPE_ROW(result)
};

}  // namespace hangscope
