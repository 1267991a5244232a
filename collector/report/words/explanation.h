// For --explain: the facts used, each claim, and the checks that convicted or spared its ranks.
#pragma once

#include <string>
#include <vector>

#include "collector/analysis/verdict/verdict.h"

namespace hangscope {

struct Explanation {
  struct Answer {
    std::string_view check;
    std::string_view answer;  // yes, no, unknown or waived
    std::string_view question;
    std::string_view settled_by;  // if it is unknown
  };
  struct Case {
    std::string_view kind;
    RankSet accused;
    std::string_view outcome;  // convicted, suspected, spared or yielded
    std::string why;
    std::vector<Answer> answers;
  };

  std::vector<std::pair<std::string_view, RankSet>> facts;  // those that hold for some rank
  std::vector<std::string> waits;
  std::vector<Case> cases;
  Worlds worlds;
};

Explanation Explain(const Verdict& verdict);

}  // namespace hangscope
