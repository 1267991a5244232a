#include "collector/report/handler_report.h"

#include <fmt/core.h>

#include "collector/report/json.h"
#include "collector/report/text/text_table.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/base/whole_numbers.h"

namespace hangscope {
namespace {

// Nothing unless the text is JSON, and shallow enough to write out again, which recurses.
std::optional<Json> ValueOf(const HandlerAnswer& answer) try {
  constexpr int kMostDepth = 64;
  // Json's own parser takes quadratic time over an object's keys.
  return nlohmann::json::parse(answer.text.value, [](int depth, auto, auto&) {
    if (depth > kMostDepth) throw Error("too deep");
    return true;
  });
} catch (const std::exception&) {
  return std::nullopt;
}

std::string Indented(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  if (text.empty()) return "  (an empty answer)\n";
  std::string lines;
  for (const std::string_view line : Split(text, '\n')) {
    for (const std::string_view cell : Split(line, '\t')) lines += "  " + Printable(cell);
    lines += '\n';
  }
  return lines;
}

std::string Block(const HandlerAnswer& answer) {
  return Label(answer.ranks) + "\n" + AnswerText(answer);
}

std::string StoreText(const HandlerAnswer& answer) try {
  const auto store = ParseWithWholeNumbers(answer.text.value);
  TextTable table;
  table.Add({"BYTES", "KEY"});
  for (const auto& entry : store.at("keys"))
    table.Add({std::to_string(entry.at("size").get<int64_t>()), entry.at("key")});
  const size_t omitted = store.at("omitted");
  if (omitted > 0) table.Add({"", fmt::format("... and {} more", omitted)});
  return fmt::format("The store at {} has {}, as {} sees it.\n\n{}",
                     Printable(store.at("store").get<std::string>()),
                     Count(store.at("keys").size() + omitted, "key"), Label(answer.ranks),
                     table.Render());
} catch (const nlohmann::json::exception&) {
  return Block(answer);
}

}  // namespace

std::string AnswerText(const HandlerAnswer& answer) {
  constexpr size_t kLongestPlainLine = 100;
  const std::string& text = answer.text.value;
  const auto value = text.size() > kLongestPlainLine ? ValueOf(answer) : std::nullopt;
  return Indented(value ? value->dump(2) : text);
}

std::string HandlerText(const std::string& name,
                        const Gathered<std::vector<HandlerAnswer>>& gathered, bool full) {
  constexpr size_t kMostAnswers = 16;
  const std::vector<HandlerAnswer>& answers = gathered.answers;
  std::vector<std::string> blocks;
  RankSet rest;
  for (const HandlerAnswer& answer : answers) {
    // The last is the commonest, which the others are to be compared with.
    if (full || blocks.size() + 1 < kMostAnswers || &answer == &answers.back()) {
      blocks.push_back(name == kStoreHandler ? StoreText(answer) : Block(answer));
    } else {
      rest |= answer.ranks;
    }
  }
  if (!rest.empty()) {
    blocks.push_back(fmt::format("And {}, from {}; --full shows them all.\n",
                                 Count(answers.size() - blocks.size(), "other answer"),
                                 Label(rest)));
  }
  if (blocks.empty()) blocks.emplace_back("No rank answered.\n");
  return Join(blocks, "\n") + UnansweredText(gathered.unanswered);
}

std::string HandlerJson(const std::string& name,
                        const Gathered<std::vector<HandlerAnswer>>& gathered) {
  const auto group_json = [](const HandlerAnswer& answer) {
    Json json = {{"ranks", ToJson(answer.ranks)}, {"text", answer.text.value}};
    if (auto value = ValueOf(answer)) json["value"] = std::move(*value);
    return json;
  };
  return Serialise({{"handler", name},
                    {"groups", JsonArray(gathered.answers, group_json)},
                    {"unanswered", ToJson(gathered.unanswered)}});
}

}  // namespace hangscope
