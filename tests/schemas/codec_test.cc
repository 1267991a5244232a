#include "schemas/bus/codec.h"

#include <random>

#include "schemas/base/compression.h"
#include "schemas/payloads/collectives.h"
#include "schemas/payloads/profile.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

const std::string& SampleMessage() {
  static const std::string bytes = EncodeMessage(Reply{
      7, 9, {"\0\xff"s}, RankSet::Parse("0-3,8"), {{{5}, Reason::Other("stopped")}}, true, false});
  return bytes;
}

TEST(Codec, AStridedGroupTakesFewBytesAndIsHeldOnce) {
  RankSet members{1};
  for (Rank first = 16; first < 100'000; first += 8) members.AddRange(first, first + (first < 999));
  const std::string bytes = Encode(RankCollectives{.groups = {{.members = members}}});
  EXPECT_LT(bytes.size(), 400);
  RunExpander expander;
  const auto one = Decode<RankCollectives>(bytes, expander);
  const auto another = Decode<RankCollectives>(bytes, expander);
  EXPECT_EQ(one.groups.at(0).members, members);
  EXPECT_EQ(&one.groups[0].members.Ranges(), &another.groups[0].members.Ranges());
}

TEST(Codec, RunsCannotUnfoldWithoutEnd) {
  const auto complaint = [](const std::vector<std::vector<RankSet::Run>>& sets) {
    RunExpander expander;
    return ErrorOf([&] {
      for (const auto& runs : sets) expander.Expand(runs);
    });
  };
  EXPECT_THAT(complaint({{{0, 1, 2, INT32_MAX}}}), HasSubstr("do not ascend"));
  EXPECT_THAT(complaint({{{8, 1, 2, 4}, {0, 1, 2, 4}}}), HasSubstr("do not ascend"));
  constexpr Rank kMany = kRankLimit / 2 - 2;
  EXPECT_THAT(complaint({{{0, 1, 2, kMany}}, {{1, 1, 2, kMany}}, {{2, 1, 2, kMany}}}),
              HasSubstr("ranges"));
}

TEST(Codec, RoundTripsAMessage) {
  const auto reply = std::get<Reply>(DecodeMessage(SampleMessage()));
  EXPECT_EQ(reply.id, 7);
  EXPECT_EQ(reply.data.value, "\0\xff"s);
  EXPECT_EQ(reply.answered, RankSet::Parse("0-3,8"));
  EXPECT_EQ(reply.unanswered.at(0).reason.detail, "stopped");
  EXPECT_TRUE(reply.starved);
}

TEST(Codec, RefusesEveryTruncation) {
  for (size_t size = 0; size < SampleMessage().size(); ++size) {
    EXPECT_THAT(ErrorOf([&] { DecodeMessage(SampleMessage().substr(0, size)); }),
                HasSubstr("malformed message"));
  }
}

TEST(Codec, AnswersDamageWithAnErrorOrAMessage) {
  std::mt19937 random(2);
  int refused = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string bytes = SampleMessage();
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    refused += ErrorOf([&] { DecodeMessage(bytes); }) != "no error" ? 1 : 0;
  }
  EXPECT_GT(refused, 10000);
}

TEST(Codec, RefusesAHugeDeclaredLengthAndDeepNesting) {
  EXPECT_THAT(ErrorOf([] { DecodeMessage("\xdd\xff\xff\xff\xff"); }), HasSubstr("malformed"));
  EXPECT_THAT(ErrorOf([] { DecodeMessage(std::string(100000, '\x91') + '\0'); }),
              HasSubstr("malformed"));
}

TEST(Codec, RefusesAnIndexOutsideItsTable) {
  const RankCollectives collectives{.groups = {{}}, .records = {{.group = 0, .call = 0}}};
  EXPECT_THAT(ErrorOf([&] { Decode<RankCollectives>(Encode(collectives)); }), HasSubstr("index"));
  const RankProfile its_own_parent{.frames = {{}}, .nodes = {{.parent = 0}}};
  EXPECT_THAT(ErrorOf([&] { Decode<RankProfile>(Encode(its_own_parent)); }), HasSubstr("index"));
}

TEST(Compression, RefusesWhatWouldPassTheLimit) {
  const std::string frame = Compress(std::string(1 << 20, 'x'));
  EXPECT_EQ(Decompress(frame, 1 << 20).size(), 1 << 20);
  EXPECT_THAT(ErrorOf([&] { Decompress(frame, 1000); }), HasSubstr("over the limit"));
  EXPECT_THAT(ErrorOf([&] { Decompress(frame.substr(0, 20), 1 << 20); }), HasSubstr("malformed"));
}

TEST(StackMerger, PutsTheOddOneOutFirst) {
  StackMerger merger;
  for (const Rank rank : {0, 1, 3}) merger.Add({{rank}, {{"all_reduce", "c10d.py", 9}}});
  merger.Add({{2}, {{"all_reduce", "c10d.py", 10}}});
  const auto groups = merger.Groups();
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[0].ranks, RankSet({2}));
  EXPECT_EQ(groups[1].ranks, RankSet({0, 1, 3}));
}

}  // namespace
}  // namespace hangscope
