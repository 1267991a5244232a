// The payloads of `handler`, which calls a function inside each rank, and of `handlers`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "schemas/base/fields.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

inline constexpr size_t kMaxHandlerAnswerBytes = 16 << 20;
// Ours. It answers with JSON: {"store": "HOST:PORT", "keys": [{"key", "size"}], "omitted"}.
inline constexpr std::string_view kStoreHandler = "tcpstore";

struct HandlerQuery {
  std::string name;
  std::map<std::string, std::string> arguments;
  HANGSCOPE_MAP(name, arguments)
};

struct HandlerAnswer {
  RankSet ranks;
  Bytes text;
  HANGSCOPE_MAP(ranks, text)
};

struct ListedHandler {
  std::string name;
  std::string source;  // "job", "pytorch" or "hangscope"
  RankSet ranks;
  HANGSCOPE_MAP(name, source, ranks)
};

struct HandlerList {
  std::vector<ListedHandler> handlers;
  HANGSCOPE_MAP(handlers)
};

}  // namespace hangscope
