#include <random>

#include "tests/matchers.h"

namespace hangscope {
namespace {

TEST(RankSet, ReadsAndWritesRanges) {
  EXPECT_EQ(RankSet::Parse(" 8, 0-3 ,2,4").ToString(), "0-4,8");
  EXPECT_EQ(RankSet::FirstN(100000).Ranges().size(), 1);
  EXPECT_EQ(RankSet({2}).Label(), "rank 2");
  EXPECT_EQ(RankSet({3, 0}).Label(), "ranks 0,3");
}

TEST(RankSet, ChangingASharedSetLeavesItsCopies) {
  const RankSet shared = RankSet({1, 5}).Shared();
  RankSet added = shared;
  added.Add(2);
  EXPECT_EQ(added, RankSet({1, 2, 5}));
  EXPECT_EQ((shared | RankSet::Parse("7,9,11,13,15,17,19,21,23")).size(), 11);
  EXPECT_EQ(shared, RankSet({1, 5}));
}

TEST(RankSet, NamesWhatItCannotRead) {
  for (const char* text : {"", "a", "3-1", "-1", "1-", "1,,2", "1-2-3", "0-99999999999", "1.5"}) {
    EXPECT_THAT(ErrorOf([&] { RankSet::Parse(text); }), HasSubstr("like 0-3,8")) << text;
  }
}

TEST(RankSet, BriefFitsALineWhateverTheSize) {
  RankSet even;
  for (Rank rank = 0; rank < 100000; rank += 2) even.Add(rank);
  EXPECT_EQ(even.Brief(), "0,2,4,6,... (50000 in all)");
}

TEST(RankSet, AgreesWithBitArithmetic) {
  std::mt19937_64 random(1);
  const auto set_of = [&](uint64_t bits) {
    std::vector<Rank> ranks;
    for (Rank rank = 0; rank < 64; ++rank) {
      if ((bits >> rank & 1) != 0) ranks.push_back(rank);
    }
    std::shuffle(ranks.begin(), ranks.end(), random);
    RankSet set;
    for (const Rank rank : ranks) set.Add(rank);
    EXPECT_EQ(set, RankSet::Of(ranks));
    EXPECT_EQ(set.size(), ranks.size());
    return set;
  };
  for (int round = 0; round < 2000; ++round) {
    uint64_t left = random();
    left |= random();  // for longer ranges
    const uint64_t right = random() >> (round % 64);
    ASSERT_EQ(set_of(left) | set_of(right), set_of(left | right));
    ASSERT_EQ(set_of(left) & set_of(right), set_of(left & right));
    ASSERT_EQ(set_of(left) - set_of(right), set_of(left & ~right));
    ASSERT_EQ(Overlap(set_of(~left), set_of(right)), (~left & right) != 0);
    ASSERT_EQ(Within(set_of(right), set_of(left)), (right & ~left) == 0);
    ASSERT_EQ(set_of(left).Contains(round % 64), (left >> (round % 64) & 1) != 0);
  }
}

}  // namespace
}  // namespace hangscope
