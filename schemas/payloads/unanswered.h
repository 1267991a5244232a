// Why ranks gave no answer. collector/report/words has the sentences.
#pragma once

#include <string>
#include <vector>

#include "schemas/base/error.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

struct Reason {
  enum Code : uint8_t {
    kOther,  // `detail` is the text of an Error
    kExited,
    kUnreported,
    kContested,     // `detail` names the hosts
    kSilent,        // for `seconds`
    kDisconnected,  // `seconds` ago
    kLeftWhileAnswering,
    kTimedOut,  // after `seconds`
    kReadTimedOut,
    kAgentBusy,
    kNotJoined,
    kNoSuchHandler,
  };

  Code code = kOther;
  std::string detail;
  double seconds = 0;
  HANGSCOPE_ROW(code, detail, seconds)
  bool operator==(const Reason&) const = default;

  static Reason Other(std::string text) { return {kOther, std::move(text)}; }
  static Reason Of(const std::exception& error);
};

// An Error that a program may need to tell from others.
class Declined : public Error {
 public:
  explicit Declined(Reason::Code its_code, std::string_view text)
      : Error("{}", text), code(its_code) {}

  Reason::Code code;
};

struct Unanswered {
  RankSet ranks;
  Reason reason;
  HANGSCOPE_ROW(ranks, reason)
};

// Adds to the entry with the same reason if there is one.
void AddUnanswered(std::vector<Unanswered>& list, const RankSet& ranks, const Reason& reason);
void AddUnanswered(std::vector<Unanswered>& list, const std::vector<Unanswered>& more);
RankSet RanksOf(const std::vector<Unanswered>& list);

template <typename T>
struct Gathered {
  T answers;
  std::vector<Unanswered> unanswered;
  HANGSCOPE_ROW(answers, unanswered)
};

}  // namespace hangscope
