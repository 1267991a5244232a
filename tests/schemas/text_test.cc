#include "schemas/base/text.h"

#include "tests/matchers.h"

namespace hangscope {
namespace {

TEST(Printable, KeepsLettersOfAnyScript) {
  EXPECT_EQ(Printable("größe 训练 🙂"), "größe 训练 🙂");
}

TEST(Printable, DisarmsWhatATerminalWouldActOn) {
  EXPECT_EQ(Printable("a\x1b[2Jb\n"), "a\\x1b[2Jb\\x0a");
  EXPECT_EQ(Printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_EQ(Printable("\xe2\x80\xae"), "\\xe2\\x80\\xae");
  EXPECT_EQ(Printable("\xc0\x9b \xff \xe8"), "\\xc0\\x9b \\xff \\xe8");
}

}  // namespace
}  // namespace hangscope
