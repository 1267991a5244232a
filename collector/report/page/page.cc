#include "collector/report/page/page.h"

#include <fmt/core.h>

#include <cctype>

#include "broker/client/key.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr std::string_view kIcon =
    "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'><circle cx='8' cy='8' r='5.5' "
    "fill='none' stroke='#6b7787' stroke-width='3'/></svg>";

// Modules import each other as "#name.js", and the map leads from there into this document.
std::string ImportMap() {
  std::vector<std::string> entries;
  for (const auto& [name, text] : PageFiles()) {
    if (name.ends_with(".js"))
      entries.push_back(
          fmt::format(R"("#{}":"data:text/javascript,{}")", name, PercentEncode(text)));
  }
  return R"({"imports":{)" + Join(entries, ",\n") + "}}";
}

// No "</script" or "<!--" may be left in it.
std::string ScriptSafe(std::string_view json) {
  std::string safe;
  for (const char letter : json) letter == '<' ? safe += "\\u003c" : safe += letter;
  return safe;
}

}  // namespace

std::string PageHtml(const Page& page) {
  const std::string nonce = NewKeyText().substr(0, 32);
  std::string style;
  for (const auto& [name, text] : PageFiles()) {
    if (name.ends_with(".css")) style += text;
  }
  std::string scripts;
  if (!page.module.empty()) {
    scripts = fmt::format(R"(<script type="application/json" id="data">{1}</script>
<script type="importmap" nonce="{0}">{2}</script>
<script type="module" nonce="{0}">import "#{3}";</script>
)",
                          nonce, ScriptSafe(page.data), ImportMap(), page.module);
  }
  // Should a name ever get through as markup, the policy lets it neither run nor load anything.
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-{0}' 'strict-dynamic'; style-src 'nonce-{0}'; img-src data:; connect-src 'self'; base-uri 'none'; form-action 'self'; require-trusted-types-for 'script'">
<title>{1}</title>
<link rel="icon" href="data:image/svg+xml,{2}">
<style nonce="{0}">{3}</style>
<body>
{4}
{5}</body>
</html>
)",
                     nonce, EscapeHtml(page.title), PercentEncode(kIcon), style, page.body,
                     scripts);
}

std::string EscapeHtml(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"";
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&quot;"};
  std::string escaped;
  for (const char& letter : text) {
    const size_t special = kSpecial.find(letter);
    escaped += special == kSpecial.npos ? std::string_view(&letter, 1) : kEntities[special];
  }
  return escaped;
}

std::string PercentEncode(std::string_view text) {
  constexpr std::string_view kHarmless = "-._~(),:!*$";
  std::string encoded;
  for (const unsigned char letter : text) {
    if (std::isalnum(letter) != 0 || kHarmless.find(static_cast<char>(letter)) != kHarmless.npos) {
      encoded += static_cast<char>(letter);
    } else {
      encoded += fmt::format("%{:02X}", letter);
    }
  }
  return encoded;
}

}  // namespace hangscope
