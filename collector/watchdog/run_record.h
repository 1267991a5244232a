// What the watchdog has learnt of a job's pace, for the summary at its end.
#pragma once

#include <map>

#include "collector/report/words/diagnosis.h"

namespace hangscope {

class RunRecord {
 public:
  // A rank that is missing keeps what it last gave, since other nodes may end before we ask.
  void Update(std::vector<StepHistory> histories, const Worlds& worlds);
  void Note(const WordedFinding& finding);
  // Prints the summary, and saves it in a new folder under `output`.
  void Conclude(const std::string& output) const;

 private:
  Worlds worlds_;
  std::vector<StepHistory> histories_;
  std::optional<Slowdown> slowdown_;
  std::map<Kind, std::pair<double, std::string>> findings_;
};

}  // namespace hangscope
