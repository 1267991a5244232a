// Reading a process over and over must not disturb it. These read directly, since that is faster
// than through the bus.
#include "rank_agent/inspect/process_stacks.h"

#include <sys/wait.h>

#include <csignal>

#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/text.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

class Target {
 public:
  explicit Target(std::vector<const char*> command) {
    int ends[2];
    EXPECT_EQ(pipe(ends), 0);
    output_ = UniqueFd(ends[0]);
    command.push_back(nullptr);
    if ((pid = fork()) == 0) {
      dup2(ends[1], STDOUT_FILENO);
      execvp(command[0], const_cast<char**>(command.data()));
      _exit(127);
    }
    close(ends[1]);
    char ready = 0;
    EXPECT_EQ(read(output_.Get(), &ready, 1), 1);
  }
  ~Target() {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  }

  // How many of the reads had this function in the main thread.
  int Read(int times, std::string_view function, bool may_pause = true) const {
    int found = 0;
    for (int i = 0; i < times; ++i) {
      const StacksQuery query{.native = true, .all_threads = true, .never_pause = !may_pause};
      const Stack stack = ProcessStacks(pid).Read(query, 0)[0].frames;
      found += std::ranges::count(stack, function, &Frame::function) == 1 ? 1 : 0;
    }
    // A pause ends a moment after its read, and until then a parent would see it as a stop.
    while (ReadStatusField(pid, pid, "TracerPid") != "0") std::this_thread::yield();
    EXPECT_EQ(waitpid(pid, nullptr, WNOHANG | WUNTRACED), 0) << "it has died or stopped";
    return found;
  }

  pid_t pid = 0;

 private:
  UniqueFd output_;
};

class BlockedThread : public testing::TestWithParam<const char*> {};

TEST_P(BlockedThread, SeesNoInterruption) {
  EXPECT_EQ(Target({NATIVE_RANK, GetParam()}).Read(500, "main"), 500);
}

INSTANTIATE_TEST_SUITE_P(In, BlockedThread, testing::Values("epoll_wait", "poll", "sleep", "recv"));

TEST(RunningThread, SeesNoInterruptionOfACallThatItHasJustMade) {
#if !defined(__x86_64__)
  GTEST_SKIP() << "only on x86-64 can an interrupted call be made again";
#endif
  EXPECT_GT(Target({NATIVE_RANK, "spin_then_epoll"}).Read(1000, "main"), 950);
}

TEST(RunningThread, HasNoLongWriteCutShort) {
  EXPECT_GT(Target({NATIVE_RANK, "long_write"}).Read(300, "main"), 0);
}

TEST(RunningThread, LosesNoSignal) {
  constexpr char kCounting[] = R"(
import os, signal
count = 0
def on_signal(*_):
    global count
    count += 1
signal.signal(signal.SIGUSR1, on_signal)
def run():
    print("READY", flush=True)
    while True:
        before = count
        signal.raise_signal(signal.SIGUSR1)
        assert count == before + 1
run()
)";
  EXPECT_GT(Target({"python3", "-c", kCounting}).Read(150, "run"), 140);
}

TEST(ChurningPython, SurvivesHundredsOfReads) {
  constexpr char kChurning[] = R"(
import gc, threading
def leaf():
    cycle = [[] for _ in range(50)]
    cycle.append(cycle)
def churn():
    print("READY", flush=True)
    while True:
        threads = [threading.Thread(target=leaf) for _ in range(2)]
        [thread.start() for thread in threads]
        gc.collect(0)
        [thread.join() for thread in threads]
churn()
)";
  const Target target({"python3", "-c", kChurning});
  EXPECT_GT(target.Read(400, "churn", false), 390);
  EXPECT_GT(target.Read(100, "churn"), 95);
}

TEST(PythonReader, ReadsTheInnermostVariablesInEveryVersion) {
  constexpr char kParked[] = R"(
import os, time
def parked(zero, peer, negative, huge):
    os.write(1, b"R")
    time.sleep(600)
parked(0, 70000, -1, 1 << 40)
)";
  const char* more = getenv("TEST_PYTHONS");
  const std::string pythons = std::string("=python3 ") + (more == nullptr ? "" : more);
  for (const std::string_view item : Split(pythons, ' ')) {
    if (item.empty() || item.starts_with("3.9=")) continue;
    const std::string python(item.substr(item.find('=') + 1));
    const Target target({python.c_str(), "-c", kParked});
    const ProcessView process(target.pid);
    PythonReader reader(process);
    std::map<std::string, std::optional<uint32_t>> values;
    for (const auto& [name, object] : reader.InnermostLocals(reader.Threads().front()))
      values[name] = reader.SmallInteger(object);
    EXPECT_EQ(values,
              (decltype(values){{"zero", 0}, {"peer", 70000}, {"negative", {}}, {"huge", {}}}))
        << python;
  }
}

}  // namespace
}  // namespace hangscope
