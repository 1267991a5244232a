// What the C++ tests share.
#pragma once

#include <gmock/gmock.h>

#include <ostream>

#include "schemas/base/error.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

using namespace std::literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline void PrintTo(const RankSet& ranks, std::ostream* out) {
  *out << '{' << ranks.ToString() << '}';
}

// The message of the Error that `action` throws.
template <typename Action>
std::string ErrorOf(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace hangscope
