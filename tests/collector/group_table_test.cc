#include "schemas/summary/group_table.h"

#include "collector/report/collectives_report.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

// A rank that has entered collectives `first` to `last` of one group, and finished `finished`.
RankCollectives RecordsOf(Rank rank, const RankSet& members, int first, int last, int finished,
                          const std::string& operation = "all_reduce") {
  RankCollectives collectives{rank, {{"1", "nccl", "", members}}, {{operation}}};
  collectives.wrapped = first > 1;
  for (int sequence = first; sequence <= last; ++sequence) {
    collectives.records.push_back(
        {0, 0, sequence, 0, sequence <= finished ? Progress::kFinished : Progress::kEntered});
  }
  return collectives;
}

TEST(CollectiveTable, SortsEveryMemberIntoEnteredMissingOrUnknown) {
  const RankSet all = RankSet::FirstN(6);
  const std::vector<RankCollectives> ranks = {RecordsOf(1, all, 1, 6, 6),
                                              RecordsOf(0, all, 1, 6, 5),
                                              RecordsOf(2, all, 1, 5, 5),
                                              {.rank = 3},
                                              {.rank = 4, .wrapped = true}};
  const CollectiveRow row = Tabulate(ranks).at(0).rows.back();
  EXPECT_EQ(row.sequence, 6);
  EXPECT_EQ(row.entered, RankSet({0, 1}));
  EXPECT_EQ(row.finished, RankSet({1}));
  EXPECT_EQ(row.missing, RankSet({2, 3}));
  EXPECT_EQ(row.unknown, RankSet({4, 5}));
}

TEST(CollectiveTable, AnOverwrittenRecordIsNotAMissingRank) {
  const std::vector ranks = {RecordsOf(0, {0, 1}, 3, 9, 9), RecordsOf(1, {0, 1}, 7, 9, 9)};
  const auto tables = Tabulate(ranks);
  EXPECT_FALSE(tables.at(0).Active());
  EXPECT_EQ(tables[0].rows.front().finished, RankSet({0, 1}));
}

TEST(CollectiveTable, ListsDifferentCallsWithTheCommonestFirst) {
  const RankSet all = {0, 1, 2};
  const std::vector ranks = {RecordsOf(0, all, 1, 1, 0, "all_gather"), RecordsOf(1, all, 1, 1, 0),
                             RecordsOf(2, all, 1, 1, 0)};
  const auto tables = Tabulate(ranks);
  const auto& calls = tables.at(0).rows.at(0).calls;
  ASSERT_EQ(calls.size(), 2);
  EXPECT_EQ(calls[0].ranks, RankSet({1, 2}));
  EXPECT_EQ(calls[1].call->operation, "all_gather");
}

TEST(CollectiveTable, KeepsApartGroupsThatOnlyShareAName) {
  const std::vector ranks = {RecordsOf(0, {0}, 1, 9, 9), RecordsOf(1, {1}, 1, 2, 2)};
  const auto tables = Tabulate(ranks);
  ASSERT_EQ(tables.size(), 2);
  EXPECT_FALSE(tables[0].Active());
}

TEST(CollectiveTable, TrimmedRecordsGiveTheSameActiveRows) {
  std::vector ranks = {RecordsOf(0, {0, 1}, 1, 8, 6), RecordsOf(1, {0, 1}, 1, 6, 6)};
  const auto active = [&] {
    auto tables = Tabulate(ranks);
    KeepRecentRows(tables, 0);
    return CollectivesJson(tables, {});
  };
  const std::string whole = active();
  for (RankCollectives& rank : ranks) KeepRecentRecords(rank, 1);
  EXPECT_EQ(ranks[1].records.size(), 1);
  EXPECT_EQ(active(), whole);
  EXPECT_THAT(whole, HasSubstr(R"("sequence":7)"));
}

TEST(CollectivesText, FitsAFewScreensAtAnySize) {
  std::vector<RankCollectives> ranks(4096);
  for (Rank rank = 0; rank < 4096; ++rank)
    ranks[rank] = RecordsOf(rank, {rank, rank ^ 1}, 1, 2 - rank % 2, 1);
  const std::string text = CollectivesText(Tabulate(ranks), {}, false);
  EXPECT_LT(std::ranges::count(text, '\n'), 100);
  EXPECT_THAT(text, HasSubstr("2036 more groups"));
}

}  // namespace
}  // namespace hangscope
