// For libFuzzer. HANGSCOPE_FUZZ names the target, whose seeds go into the first argument's folder.
// Without it, this lists the targets.
#include <fmt/core.h>

#include <fstream>

#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "tests/fuzz/targets.h"

namespace {
hangscope::fuzz::Target chosen;
}

extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  using namespace hangscope;
  for (const fuzz::Target& target : fuzz::AllTargets()) {
    if (!Setting("HANGSCOPE_FUZZ")) fmt::print("{}\n", target.name);
    if (Setting("HANGSCOPE_FUZZ") == target.name) chosen = target;
  }
  if (chosen.run == nullptr || *count < 2) std::exit(Setting("HANGSCOPE_FUZZ") ? 2 : 0);
  int number = 0;
  for (const std::string& seed : chosen.seeds())
    std::ofstream(fmt::format("{}/seed-{}", (*words)[1], ++number)) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    chosen.run({data, size});
  } catch (const hangscope::Error&) {
  }
  return 0;
}
