// Rows of text in aligned columns. Cells are made printable here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hangscope {

class TextTable {
 public:
  void Add(std::vector<std::string> cells);
  std::string Render(std::string_view indent = "") const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace hangscope
