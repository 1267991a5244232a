#include <algorithm>

#include "collector/cli/commands.h"
#include "collector/cli/output.h"
#include "collector/report/handler_report.h"
#include "schemas/base/error.h"
#include "schemas/flags/command_line.h"

namespace hangscope {
namespace {

HandlerQuery QueryOf(const std::vector<std::string>& words) {
  HandlerQuery query{words.front()};
  for (const std::string& word : std::span(words).subspan(1)) {
    const size_t equals = word.find('=');
    if (equals == 0 || equals == word.npos)
      throw Error("'{}' is not an argument for the handler {}: write KEY=VALUE", word, query.name);
    if (!query.arguments.emplace(word.substr(0, equals), word.substr(equals + 1)).second)
      throw Error("the argument {} is given twice", word.substr(0, equals));
  }
  return query;
}

[[noreturn]] void ThrowUnknown(LiveJob& job, const std::string& name) {
  constexpr size_t kMostNames = 24;
  if (name == kStoreHandler) {
    throw Error(
        "no rank knows of a store yet: ask once one has called init_process_group or "
        "hangscope.start()");
  }
  std::vector<std::string> names = {"stacks", "nccl-trace", "profile", "ping"};
  for (const ListedHandler& handler : job.Handlers()) {
    if (names.size() < kMostNames) names.push_back(handler.name);
  }
  throw Error("no rank has a handler '{}': ask for one of {}", name, Join(names, ", "));
}

}  // namespace

int RequestHandler(const Options& options) {
  const HandlerQuery query = QueryOf(options.handler_words);
  Output output(options.output);
  LiveJob job = Connect(options);
  const auto gathered = job.CallHandler(query);
  const std::vector<Unanswered>& unanswered = gathered.unanswered;
  if (gathered.answers.empty() && unanswered.size() == 1 &&
      unanswered[0].reason.code == Reason::kNoSuchHandler)
    ThrowUnknown(job, query.name);
  output.Write(options.json ? HandlerJson(query.name, gathered)
                            : HandlerText(query.name, gathered, options.full));
  output.Commit();
  return unanswered.empty() ? kExitNothingWrong : kExitSomeUnanswered;
}

}  // namespace hangscope
