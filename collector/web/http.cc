#include "collector/web/http.h"

#include <cstdlib>

#include "schemas/base/text.h"

namespace hangscope {

std::string HttpRequest::Header(const std::string& name) const {
  return headers.contains(name) ? headers.at(name) : "";
}

std::string HttpRequest::Text(const std::string& name) const {
  return parameters.contains(name) ? parameters.at(name) : "";
}

bool HttpRequest::Flag(const std::string& name, bool fallback) const {
  const std::string text = Text(name);
  if (text.empty()) return fallback;
  if (text == "1" || text == "true") return true;
  if (text == "0" || text == "false") return false;
  throw HttpError(kBadRequest, "{}: '{}' is not 0 or 1", name, Printable(text));
}

double HttpRequest::Number(const std::string& name, double fallback, double least,
                           double most) const {
  const std::string text = Text(name);
  if (text.empty()) return fallback;
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (*end == '\0' && number >= least && number <= most) return number;
  throw HttpError(kBadRequest, "{}: '{}' is not a number from {:g} to {:g}", name, Printable(text),
                  least, most);
}

std::optional<RankSet> HttpRequest::Ranks() const try {
  const std::string text = Text("ranks");
  return text.empty() ? std::nullopt : std::optional(RankSet::Parse(text));
} catch (const Error& error) {
  throw HttpError(kBadRequest, "ranks: {}", error.what());
}

}  // namespace hangscope
