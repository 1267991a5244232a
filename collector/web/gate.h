// Decides who may use the page. docs/web.md states the rules.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "collector/web/http.h"

namespace hangscope {

class Gate {
 public:
  // `whereabouts` tells the owner where the token is.
  // `names` are those of this server, beside localhost and IP addresses.
  Gate(std::string token, std::string whereabouts, uint16_t port,
       const std::vector<std::string>& names);

  // Throws HttpError, with the remedy.
  void Admit(const HttpRequest& request) const;

 private:
  bool HoldsToken(const HttpRequest& request) const;

  const std::string token_;
  const std::string whereabouts_;
  const uint16_t port_;
  std::set<std::string> names_;
};

}  // namespace hangscope
