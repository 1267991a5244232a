// Why a rank gave no answer, for people and for programs.
#pragma once

#include <string>

#include "schemas/payloads/unanswered.h"

namespace hangscope {

// Not yet made printable.
std::string Describe(const Reason& reason);
// "silent"
std::string_view NameOf(Reason::Code code);

}  // namespace hangscope
