#include "rank_agent/inspect/masking.h"

#include <algorithm>

#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr char kMask[] = "***";

bool Mentions(std::string_view text, std::initializer_list<std::string_view> words) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](uint8_t letter) { return std::tolower(letter); });
  return std::ranges::any_of(words, [&](auto word) { return lower.find(word) != lower.npos; });
}

bool NamesPassword(std::string_view text) {
  return Mentions(text, {"passw", "pwd", "secret", "credential"});
}

bool SpeaksOfSecrets(std::string_view text) {
  return NamesPassword(text) || Mentions(text, {"token", "signature", "webhook", "key", "auth",
                                                "bearer", "login", "cookie", "dsn", "://"});
}

// Such as "shard", "Tree", "NCCL", "0042" and "rank3".
bool IsPlainWord(std::string_view word) {
  constexpr size_t kShort = 4;
  constexpr size_t kLongest = 16;
  constexpr std::string_view kLower = "abcdefghijklmnopqrstuvwxyz";
  const auto only = [](std::string_view text, std::string_view letters) {
    return text.find_first_not_of(letters) == text.npos;
  };
  if (word.size() <= kShort || word.size() > kLongest) return word.size() <= kShort;
  return only(word.substr(1), kLower) || only(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") ||
         only(word.substr(0, word.find_last_not_of("0123456789") + 1), kLower);
}

}  // namespace

Masker::Masker(const Environment& environment) {
  constexpr size_t kShortest = 8;
  for (const auto& [name, value] : environment) {
    // A path only says where a secret is.
    if (SpeaksOfSecrets(name) && value.size() >= kShortest && !value.starts_with('/'))
      secrets_.push_back(value);
  }
  // One may be part of another, whose rest would then show.
  std::ranges::sort(secrets_, std::greater(), &std::string::size);
}

std::string Masker::Text(std::string text) const {
  for (const std::string& secret : secrets_) {
    for (size_t at = 0; (at = text.find(secret, at)) != text.npos; ++at)
      text.replace(at, secret.size(), kMask);
  }
  std::string masked;
  for (auto begin = text.begin(); begin != text.end();) {
    const auto end =
        std::find_if_not(begin, text.end(), [](uint8_t letter) { return std::isalnum(letter); });
    const std::string_view word(begin, end);
    masked += IsPlainWord(word) ? word : kMask;
    if ((begin = end) != text.end()) masked += *begin++;
  }
  return masked;
}

std::string Masker::Code(std::string_view code) const {
  const bool suspect = SpeaksOfSecrets(code);
  std::string kept;
  for (size_t at = 0; at < code.size() && code[at] != '#'; ++at) {
    const char quote = code[at];
    kept += quote;
    if (quote != '"' && quote != '\'') continue;
    const size_t begin = ++at;
    while (at < code.size() && code[at] != quote) at += code[at] == '\\' ? 2 : 1;
    const std::string text(code.substr(begin, at - begin));
    kept += suspect && !text.empty() ? kMask : Text(text);
    kept += quote;
  }
  return std::string(Trim(kept));
}

std::string Masker::Value(std::string_view name, const std::string& value) const {
  if (NamesPassword(name)) return kMask;
  if (!value.starts_with('\'')) return value;
  return SpeaksOfSecrets(name) || SpeaksOfSecrets(value) ? kMask : Text(value);
}

}  // namespace hangscope
