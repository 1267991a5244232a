// What is read from /proc.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>

#include "rank_agent/agent/gauges/memory_use.h"
#include "rank_agent/inspect/proc/counters.h"
#include "rank_agent/inspect/proc/process_tree.h"
#include "schemas/base/unique_fd.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

TEST(Counters, AreFoundByTheirWholeName) {
  constexpr char kText[] = "anon_thp 1\ninactive_anon 2\nanon 3\nMemTotal:    4 kB\nNSpid:\t5\t6";
  EXPECT_EQ(CounterIn(kText, "anon"), 3);
  EXPECT_EQ(CounterIn(kText, "MemTotal"), 4);
  EXPECT_EQ(CounterIn(kText, "Mem"), 0);
  EXPECT_EQ(FieldIn(kText, "NSpid"), "5\t6");
  EXPECT_THAT(NumbersIn("7 max\n", 3), ElementsAre(7, 0, 0));
}

TEST(Counters, OfTheHostCoverOurOwn) {
  const ProcessStat own = ReadStat(getpid()).value();
  EXPECT_GT(ReadHostCpuNs(), own.cpu_ns);
  const MemoryUse around = ReadMemoryAround(getpid());
  EXPECT_GT(around.used, 0);
  EXPECT_GT(around.limit, around.used);
}

TEST(Signals, AreFoundInTheirSet) {
  const auto before = std::signal(SIGUSR2, [](int) {});
  EXPECT_TRUE(HasAnySignal(getpid(), "SigCgt", {SIGKILL, SIGUSR2}));
  EXPECT_FALSE(HasAnySignal(getpid(), "SigCgt", {SIGKILL, SIGUSR1}));
  std::signal(SIGUSR2, before);
}

TEST(Descriptors, TellTheirKindAndTheirEnd) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const UniqueFd reader(ends[0]);
  const UniqueFd writer(ends[1]);
  const UniqueFd line(socket(AF_UNIX, SOCK_STREAM, 0));
  const UniqueFd file(open("/dev/null", O_WRONLY));
  const auto inode = [](const UniqueFd& fd) {
    struct stat status {};
    return fstat(fd.Get(), &status) == 0 ? status.st_ino : 0;
  };
  const auto read = [](int number) { return ReadDescriptor(getpid(), number); };
  using testing::_;
  using testing::FieldsAre;
  EXPECT_THAT(read(reader.Get()), FieldsAre(_, _, inode(reader), 0, true, false));
  EXPECT_THAT(read(writer.Get()), FieldsAre(_, _, inode(reader), 0, false, true));
  EXPECT_THAT(read(file.Get()), FieldsAre(_, "/dev/null", 0, 0, false, true));
  EXPECT_EQ(read(-1).link, "");
  EXPECT_THAT(SocketsOf({getpid()}), testing::Contains(inode(line)));
}

TEST(MemoryCgroups, ReachUpToTheRoot) {
  using testing::FieldsAre;
  EXPECT_THAT(MemoryCgroupsIn("5:cpu:/c\n4:memory:/a/b\n0::/\n0::"),
              ElementsAre(FieldsAre("/a/b", false), FieldsAre("/a", false), FieldsAre("/", false),
                          FieldsAre("/", true)));
}

TEST(ProcessTree, KeepsAProcessThatItHasNoDescriptorToRead) {
  ProcessTree tree([](pid_t pid, const ProcessStat&) { return pid == getpid(); });
  const Slot slot = tree.Scan().at(getpid()).slot;
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  const rlimit none{0, limit.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const bool kept = tree.Scan().contains(getpid());
  setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_TRUE(kept);
  EXPECT_EQ(tree.Scan().at(getpid()).slot, slot);
}

}  // namespace
}  // namespace hangscope
