#include "schemas/dumps/pickle.h"

#include <random>

#include "tests/matchers.h"

namespace hangscope {
namespace {

// shared = [-1, 2**40]; pickle.dumps({"a": shared, "b": (shared, None, True), "c": 1.5}, 2)
constexpr std::string_view kSample =
    "\x80\x02}q\x00(X\x01\x00\x00\x00"
    "aq\x01]q\x02(J\xff\xff\xff\xff\x8a\x06\x00\x00\x00\x00\x00\x01"
    "eX\x01\x00\x00\x00"
    "bq\x03h\x02N\x88\x87q\x04X\x01\x00\x00\x00"
    "cq\x05G?\xf8\x00\x00\x00\x00\x00\x00u."sv;

TEST(Pickle, ReadsPlainDataAndItsMemo) {
  PlainData data;
  const Value root = ReadPickle(kSample, data);
  const auto tuple = data.Items(data.Find(root, "b"));
  ASSERT_EQ(tuple.size(), 3);
  EXPECT_EQ(data.Items(tuple[0])[0].AsInteger(), -1);
  EXPECT_EQ(data.Items(tuple[0])[1].AsInteger(), int64_t{1} << 40);
  EXPECT_EQ(tuple[2].AsInteger(), 1);
  EXPECT_EQ(data.Find(root, "c").AsReal(), 1.5);
}

TEST(PlainData, ReadsAWholeNumberHoweverItIsWritten) {
  for (const Value six : {Value::Real(6), Value::Text("6"), Value::Text(" 6.0")})
    EXPECT_EQ(six.AsInteger(), 6);
  EXPECT_EQ(Value::Text("1798000000000000001").AsInteger(), 1798000000000000001);
  for (const Value other : {Value::Real(6.5), Value::Real(1e30), Value::Text("nan"), Value()})
    EXPECT_EQ(other.AsInteger(-1), -1);
}

TEST(Pickle, GrowsAListThatOtherContainersFollow) {
  std::string bytes = "\x80\x02]";
  for (int i = 0; i < 100; ++i) bytes += "]K"s + static_cast<char>(i) + "aa";
  PlainData data;
  bytes += '.';
  const auto items = data.Items(ReadPickle(bytes, data));
  ASSERT_EQ(items.size(), 100);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(data.Items(items[i])[0].AsInteger(), i);
}

TEST(Pickle, RefusesToBuildObjects) {
  PlainData data;
  EXPECT_THAT(ErrorOf([&] {
                ReadPickle(
                    "\x80\x02"
                    "cos\nsystem\n.",
                    data);
              }),
              HasSubstr("more than plain data"));
}

TEST(Pickle, SaysThatItIsCutOff) {
  PlainData data;
  for (size_t size = 0; size < kSample.size(); ++size) {
    EXPECT_THAT(ErrorOf([&] { ReadPickle(kSample.substr(0, size), data); }), HasSubstr("cut off"));
  }
}

TEST(Pickle, KeepsItsLimits) {
  PlainData data;
  EXPECT_THAT(ErrorOf([&] { ReadPickle(std::string(1000, '('), data); }), HasSubstr("deep"));
  EXPECT_THAT(ErrorOf([&] { ReadPickle("Nr\xff\xff\xff\x7f.", data); }), HasSubstr("damaged"));
}

TEST(Pickle, AnswersDamageWithAnErrorOrAValue) {
  std::mt19937 random(3);
  PlainData data;
  int refused = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string bytes(kSample);
    for (int i = 0; i < 2; ++i) bytes[random() % bytes.size()] = kSample[random() % kSample.size()];
    refused += ErrorOf([&] { data.Find(ReadPickle(bytes, data), "a"); }) != "no error" ? 1 : 0;
  }
  EXPECT_GT(refused, 10000);
}

}  // namespace
}  // namespace hangscope
