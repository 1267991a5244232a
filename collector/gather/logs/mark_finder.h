// Tells quickly whether a line may hold one of some marks, so that a large log's other lines cost
// next to nothing.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace hangscope {

// It reads every fourth word of four bytes, one of which lies whole within any mark's first seven.
class MarkFinder {
 public:
  using Marks = std::span<const std::string_view>;

  static constexpr bool CanFind(Marks marks) {
    return std::ranges::all_of(marks, [](std::string_view mark) { return mark.size() >= 7; });
  }

  MarkFinder(std::initializer_list<Marks> lists) {
    for (const Marks list : lists) marks_.insert(marks_.end(), list.begin(), list.end());
    for (const std::string_view mark : marks_) {
      for (size_t at = 0; at < 4; ++at) words_.set(Hash(&mark[at]));
    }
  }

  bool Finds(std::string_view line) const {
    for (size_t at = 0; at + 4 <= line.size(); at += 4) {
      if (words_[Hash(&line[at])] && BeginsNear(line, at)) return true;
    }
    return false;
  }

 private:
  static uint32_t Hash(const char* word) {
    uint32_t value = 0;
    std::memcpy(&value, word, sizeof(value));
    return value * 2654435761U >> 16;
  }

  bool BeginsNear(std::string_view line, size_t at) const {
    for (size_t start = at < 3 ? 0 : at - 3; start <= at; ++start) {
      for (const std::string_view mark : marks_) {
        if (mark[0] == line[start] && line.substr(start).starts_with(mark)) return true;
      }
    }
    return false;
  }

  std::vector<std::string_view> marks_;
  std::bitset<1 << 16> words_;
};

}  // namespace hangscope
