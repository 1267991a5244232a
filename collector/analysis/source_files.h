// What a Python file's path says about whose code it is.
#pragma once

#include <string_view>

namespace hangscope {

// An installed or standard file as it is imported, such as "torch/nn/modules/module.py" or
// "queue.py". Any other path is left whole.
std::string_view ShortPath(std::string_view path);

}  // namespace hangscope
