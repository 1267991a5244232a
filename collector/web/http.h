// A request and its response, as the routes see them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "broker/client/address.h"
#include "schemas/base/error.h"
#include "schemas/base/rank_set.h"

namespace hangscope {

inline constexpr char kJsonType[] = "application/json";
inline constexpr char kHtmlType[] = "text/html; charset=utf-8";
inline constexpr char kTextType[] = "text/plain; charset=utf-8";

enum HttpStatus {
  kOk = 200,
  kAccepted = 202,
  kBadRequest = 400,
  kForbidden = 403,
  kNotFound = 404,
  kWrongMethod = 405,
  kConflict = 409,
  kTooManyRequests = 429,
  kUnavailable = 503,
};

// Any other exception from a route means that the job cannot be asked.
class HttpError : public Error {
 public:
  template <typename... Args>
  HttpError(HttpStatus status, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), status(status) {}

  const HttpStatus status;
};

struct HttpRequest {
  std::string method;
  std::string path;
  std::map<std::string, std::string> parameters;
  std::map<std::string, std::string> headers;  // by lower-case name
  Address peer;

  // Empty if absent.
  std::string Header(const std::string& name) const;
  std::string Text(const std::string& name) const;
  // These throw HttpError for a value that does not fit.
  bool Flag(const std::string& name, bool fallback = false) const;
  double Number(const std::string& name, double fallback, double least, double most) const;
  std::optional<RankSet> Ranks() const;
};

struct HttpResponse {
  // It throws once the client has gone.
  using Sink = std::function<void(std::string_view)>;

  std::string type;
  std::string body;
  HttpStatus status = kOk;
  std::string file_name;                    // for a download; never a name from the job
  std::function<void(const Sink&)> stream;  // in place of `body`
};

using HttpHandler = std::function<HttpResponse(const HttpRequest&)>;

// Serves for ever, calling `handler` from many threads. Throws Error if the socket fails.
[[noreturn]] void RunHttpServer(UniqueFd listener, const HttpHandler& handler);

}  // namespace hangscope
