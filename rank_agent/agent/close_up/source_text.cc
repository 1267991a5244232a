#include "rank_agent/agent/close_up/source_text.h"

#include <sys/stat.h>

#include <algorithm>

#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

bool SpeaksOfSecrets(std::string_view code) {
  constexpr std::string_view kWords[] = {"token",     "secret",  "passw", "credential",
                                         "signature", "webhook", "key",   "auth",
                                         "bearer",    "login",   "://"};
  std::string lower(code);
  std::ranges::transform(lower, lower.begin(), [](uint8_t letter) { return std::tolower(letter); });
  return std::ranges::any_of(kWords, [&](auto word) { return lower.find(word) != lower.npos; });
}

bool LooksRandom(std::string_view text) {
  constexpr size_t kLongestWord = 20;
  size_t run = 0;
  return std::ranges::any_of(text, [&](uint8_t letter) {
    run = std::isalnum(letter) != 0 ? run + 1 : 0;
    return run >= kLongestWord;
  });
}

}  // namespace

std::string WithoutSecrets(std::string_view code) {
  const bool suspect = SpeaksOfSecrets(code);
  std::string kept;
  for (size_t at = 0; at < code.size() && code[at] != '#'; ++at) {
    const char quote = code[at];
    kept += quote;
    if (quote != '"' && quote != '\'') continue;
    const size_t begin = ++at;
    while (at < code.size() && code[at] != quote) at += code[at] == '\\' ? 2 : 1;
    const std::string_view text = code.substr(begin, at - begin);
    kept += !text.empty() && (suspect || LooksRandom(text)) ? "***" : text;
    kept += quote;
  }
  return std::string(Trim(kept));
}

std::string TextOfLine(pid_t pid, const Frame& frame, int64_t since_ns) {
  constexpr size_t kMostBytes = 4 << 20;
  constexpr size_t kLongest = 160;
  const std::string path =
      frame.file.starts_with('/') ? frame.file : ProcPath(pid, "cwd/" + frame.file);
  struct stat file {};
  if (!frame.file.ends_with(".py") || frame.line <= 0 || stat(path.c_str(), &file) != 0 ||
      !S_ISREG(file.st_mode) || file.st_mtime > since_ns / 1'000'000'000)
    return "";
  const std::string text = ReadFile(path, kMostBytes).value_or("");
  const auto lines = Split(text, '\n');
  return frame.line > std::ssize(lines) ? ""
                                        : WithoutSecrets(lines[frame.line - 1]).substr(0, kLongest);
}

}  // namespace hangscope
