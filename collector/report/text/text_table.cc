#include "collector/report/text/text_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/report/words/naming.h"
#include "schemas/base/text.h"

namespace hangscope {

void TextTable::Add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

std::string TextTable::Render(std::string_view indent) const {
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    // A row's last cell is not padded, so a long remark there widens nothing.
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:<{}}  ", row[i], widths[i]);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string UnansweredText(const std::vector<Unanswered>& unanswered) {
  constexpr ptrdiff_t kMostReasons = 8;
  if (unanswered.empty()) return "";
  TextTable table;
  RankSet rest;
  for (const Unanswered& item : unanswered) {
    if (&item - unanswered.data() < kMostReasons) {
      table.Add({Label(item.ranks), Describe(item.reason)});
    } else {
      rest |= item.ranks;
    }
  }
  if (!rest.empty()) table.Add({Label(rest), "for other reasons; --json has them all"});
  return "\nNo answer from:\n" + table.Render("  ");
}

}  // namespace hangscope
