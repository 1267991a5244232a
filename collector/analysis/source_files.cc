#include "collector/analysis/source_files.h"

#include <optional>

namespace hangscope {
namespace {

std::optional<std::string_view> WithinPackages(std::string_view path) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    const size_t at = path.rfind(folder);
    if (at != path.npos) return path.substr(at + folder.size());
  }
  return std::nullopt;
}

std::optional<std::string_view> WithinStandardLibrary(std::string_view path) {
  for (const std::string_view folder : {"/lib/python3.", "/lib64/python3."}) {
    const size_t at = path.rfind(folder);
    if (at != path.npos) return path.substr(path.find('/', at + folder.size()) + 1);
  }
  return std::nullopt;
}

}  // namespace

std::string_view ShortPath(std::string_view path) {
  return WithinPackages(path).value_or(WithinStandardLibrary(path).value_or(path));
}

}  // namespace hangscope
