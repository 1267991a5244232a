// Small text helpers that every layer needs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hangscope {

// Makes text from a job safe for a terminal: control characters, direction overrides and bytes
// that are not UTF-8 become visible \xNN escapes.
std::string Printable(std::string_view text);

// The pieces point into `text`. An empty text is one empty piece.
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& pieces, std::string_view separator);
std::string_view Trim(std::string_view text);
std::string_view BaseName(std::string_view path);

// The whole text as a decimal integer.
std::optional<int64_t> ParseInteger(std::string_view text);

// "1 rank", "4 ranks".
std::string Count(size_t count, std::string_view noun);

std::string_view Version();

}  // namespace hangscope
