#include "collector/gather/logs/log_line.h"

#include <algorithm>
#include <charconv>
#include <regex>

#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr std::string_view kDigits = "0123456789";

int32_t AsRank(std::string_view digits) {
  const int64_t number = ParseInteger(digits).value_or(-1);
  return number >= 0 && number < (1 << 20) ? static_cast<int32_t>(number) : -1;
}

void Drop(std::string_view& text, size_t count) {
  text.remove_prefix(count);
  if (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
}

// Such as "2026-03-09T14:20:03.412Z", "[2026-03-09 14:20:03]", "Mar  9 14:20:03" or "1773066003.4".
size_t TimeLength(std::string_view text) {
  static constexpr std::string_view kMonths = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec ";
  size_t at = text.starts_with('[') ? 1 : 0;
  if (text.size() > at + 4 && text[at + 3] == ' ' && Has(kMonths, text.substr(at, 4)))
    at = std::min(text.find_first_not_of(' ', at + 4), text.size());
  size_t end = 0;
  for (int word = 0; word < 2 && at < text.size() && Has(kDigits, text.substr(at, 1)); ++word) {
    const size_t stop = std::min(text.find_first_not_of("0123456789-/:.,+TZ", at), text.size());
    if (stop - at >= 8 && (word == 0 || Has(text.substr(at, stop - at), ":"))) end = stop;
    at = stop + 1;
  }
  return end + (end > 0 && text.substr(end).starts_with(']') ? 1 : 0);
}

// Returns whether there was one.
bool TakeLabel(LogLine& line) {
  std::string_view& text = line.body;
  if (const size_t length = TimeLength(text)) return Drop(text, length), true;
  const size_t first = std::min(text.find_first_not_of(' '), text.size());
  const size_t last = std::min(text.find_first_not_of(kDigits, first), text.size());
  if (line.node.empty() && last > first && first < 6 && text.substr(last).starts_with(": ")) {
    line.task = AsRank(line.node = text.substr(first, last - first));
    return Drop(text, last + 1), true;
  }
  // Docker Compose's "trainer-1  | ".
  if (const size_t space = text.find(' '), bar = text.find_first_not_of(' ', space);
      line.node.empty() && space > 0 && bar != text.npos && text.substr(bar).starts_with("| ") &&
      Has(kDigits, text.substr(space - 1, 1))) {
    line.node = text.substr(0, space);
    return Drop(text, bar + 1), true;
  }
  const size_t close = text.find_first_of("])");
  if (close == text.npos) return false;
  const std::string_view label = text.substr(0, close + 1);
  if (text.starts_with("[pod/")) {
    line.node = label;
  } else if (text.starts_with('(') && Has(label, "pid=")) {
    line.worker = label;
  } else if (text.starts_with('[') && !text.starts_with("[rank") && !Has(label, " ") &&
             text.substr(close).starts_with("]:")) {
    // torchrun's --tee puts no space after it.
    const size_t digits = label.find_last_not_of(kDigits, close - 1) + 1;
    line.local_rank = AsRank(label.substr(digits, close - digits));
    line.worker = label;
    return text.remove_prefix(close + 2), true;
  } else {
    return false;
  }
  return Drop(text, close + 1), true;
}

}  // namespace

LogLine::LogLine(std::string_view text, std::string_view its_file, int64_t its_number)
    : file(its_file), number(its_number), body(text) {
  for (int count = 0; count < 6 && TakeLabel(*this); ++count) {
  }
  // It may follow a progress bar, or a label that we do not know.
  const size_t at = body.find("[rank");
  const size_t close = body.find("]:", at);
  if (close != body.npos) rank = AsRank(body.substr(at + 5, close - at - 5));
  if (rank >= 0) Drop(body, close + 2);
  body = body.substr(0, body.find_last_not_of('\r') + 1);
  // A bar redraws itself after a carriage return, and the line's labels stand before that.
  if (const size_t bar = body.rfind('\r'); bar != body.npos) body.remove_prefix(bar + 1);
}

Quote LogLine::Quoted() const {
  return {std::string(file), number, Masked(Trim(body))};
}

int32_t LocalRankInPath(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.parent_path();
  const bool torchruns = path.filename().native().starts_with("std") &&
                         folder.parent_path().filename().native().starts_with("attempt_");
  return torchruns ? AsRank(folder.filename().native()) : -1;
}

std::string WithoutColours(std::string_view text) {
  std::string plain;
  for (size_t at = 0; (at = text.find("\x1b[")) != text.npos;) {
    plain += text.substr(0, at);
    const size_t end = text.find_first_not_of("0123456789;?", at + 2);
    text.remove_prefix(end == text.npos ? text.size() : end + 1);
  }
  return plain += text;
}

// The forms are those of rank_agent/python/_hangscope/masking.py.
std::string Masked(std::string_view text) {
  constexpr size_t kLongestRead = 1000;
  constexpr size_t kLongestShown = 400;
  static const std::regex kSecrets[] = {
      std::regex(R"((://[^\s/:@]*:)[^\s]+(?=@))"), std::regex(R"((://)[^\s/:@]+(?=@))"),
      std::regex(R"((\S\?)[\w.%~-]+=[^\s'"]+)"),
      std::regex(R"((\b(?:Bearer|Basic) )(?![a-z]+\b)[\w.~+/=-]{8,})"),
      std::regex(
          R"(((?:token|secret|passw(?:or)?d|credentials?|signature|webhook|(?:api|access|private)[_-]?key)(?:=|['"]: ?)['"]?)[^\s'",;&)]{8,})",
          std::regex::icase)};
  std::string masked(text.substr(0, kLongestRead));
  if (masked.find_first_of("@=?") != masked.npos || Has(masked, "': ") || Has(masked, "\":") ||
      Has(masked, "Bearer ") || Has(masked, "Basic ")) {
    for (const std::regex& secret : kSecrets) masked = std::regex_replace(masked, secret, "$1***");
  }
  return masked.substr(0, kLongestShown);
}

std::string_view After(std::string_view text, std::string_view mark, std::string_view ends) {
  const size_t at = text.find(mark);
  if (at == text.npos) return {};
  text.remove_prefix(at + mark.size());
  return text.substr(0, text.find_first_of(ends));
}

std::optional<int64_t> NumberAfter(std::string_view text, std::string_view mark) {
  const std::string_view rest = Trim(After(text, mark));
  int32_t number = 0;
  if (std::from_chars(rest.data(), rest.data() + rest.size(), number).ec != std::errc())
    return std::nullopt;
  return number;
}

int32_t SmallNumberAfter(std::string_view text, std::string_view mark) {
  const int64_t number = NumberAfter(text, mark).value_or(-1);
  return number < (1 << 22) ? static_cast<int32_t>(number) : -1;
}

}  // namespace hangscope
