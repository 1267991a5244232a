// JSON from a job in which we read only whole numbers.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

namespace hangscope {

// Any other number becomes null. The library keeps one that is too large as a float, and would cast
// it out of range.
inline nlohmann::json ParseWithWholeNumbers(std::string_view text) {
  auto root = nlohmann::json::parse(text);
  for (std::vector left{&root}; !left.empty();) {
    nlohmann::json& value = *left.back();
    left.pop_back();
    if (value.is_number_float()) value = nullptr;
    if (!value.is_structured()) continue;
    for (nlohmann::json& part : value) left.push_back(&part);
  }
  return root;
}

}  // namespace hangscope
