// Puts an HTML document together. Each holds the style and the JavaScript modules of page/, so it
// needs no other file, whether it is served or saved.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hangscope {

struct PageFile {
  std::string_view name;
  std::string_view text;
};
std::span<const PageFile> PageFiles();

struct Page {
  std::string title;        // text
  std::string body;         // markup
  std::string_view module;  // the one to run, if any
  std::string data;         // JSON for that module
};
std::string PageHtml(const Page& page);

// Safe both as an element's content and as a quoted attribute.
std::string EscapeHtml(std::string_view text);
std::string PercentEncode(std::string_view text);

}  // namespace hangscope
