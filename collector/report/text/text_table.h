// Rows of text in aligned columns. Cells are made printable here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "collector/report/words/reasons.h"

namespace hangscope {

class TextTable {
 public:
  void Add(std::vector<std::string> cells);
  std::string Render(std::string_view indent = "") const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

// A blank line and a list, or nothing.
std::string UnansweredText(const std::vector<Unanswered>& unanswered);

}  // namespace hangscope
