// Every parser takes valid input, and damaged input makes it throw Error at the worst.
#include <gtest/gtest.h>

#include <random>

#include "schemas/base/error.h"
#include "tests/fuzz/targets.h"

namespace hangscope::fuzz {
namespace {

std::string Damaged(std::string bytes, std::mt19937& random) {
  for (size_t edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const size_t at = random() % bytes.size();
    switch (random() % 8) {
      case 0:
        bytes.resize(at);
        break;
      case 1:
        bytes.erase(at, random() % 16);
        break;
      case 2:
        bytes.insert(at, bytes.substr(random() % bytes.size(), random() % 16));
        break;
      case 3:
        bytes[at] = '\x1b';
        break;
      case 4:
        bytes[at] = static_cast<char>(random() % 8);
        break;
      default:
        bytes[at] = static_cast<char>(random());
    }
  }
  return bytes;
}

class Parser : public testing::TestWithParam<size_t> {};

TEST_P(Parser, TakesItsSeedsAndSurvivesTheirDamage) {
  constexpr size_t kInputs = 1500;
  const Target target = AllTargets()[GetParam()];
  const std::vector<std::string> seeds = target.seeds();
  for (const std::string& seed : seeds) ASSERT_NO_THROW(target.run(seed));
  std::mt19937 random(1);
  for (size_t number = 0; number < kInputs; ++number) {
    try {
      target.run(Damaged(seeds[number % seeds.size()], random));
    } catch (const Error&) {
    } catch (const std::exception& fault) {
      FAIL() << "input " << number << ": " << fault.what();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Parser, testing::Range<size_t>(0, AllTargets().size()),
                         [](const auto& item) {
                           return std::string(AllTargets()[item.param].name);
                         });

}  // namespace
}  // namespace hangscope::fuzz
