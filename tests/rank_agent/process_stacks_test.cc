// Reading a process over and over must not disturb it. These read directly, since that is faster
// than through the bus.
#include "rank_agent/inspect/process_stacks.h"

#include <sys/wait.h>

#include <csignal>

#include "rank_agent/inspect/masking.h"
#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/python/python_variables.h"
#include "rank_agent/inspect/thread_links.h"
#include "schemas/base/text.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

class Subject {
 public:
  explicit Subject(std::vector<const char*> command) {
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
  ~Subject() {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  }

  // How many of the reads had this function in the main thread.
  int Read(int times, std::string_view function, bool may_pause = true) const {
    ProcessStacks process(pid);
    int found = 0;
    for (int i = 0; i < times; ++i) {
      const StacksQuery query{.native = true, .all_threads = true, .never_pause = !may_pause};
      const Stack stack = process.Read(query, 0)[0].frames;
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
  EXPECT_EQ(Subject({NATIVE_RANK, GetParam()}).Read(500, "main"), 500);
}

INSTANTIATE_TEST_SUITE_P(In, BlockedThread, testing::Values("epoll_wait", "poll", "sleep", "recv"));

TEST(RunningThread, SeesNoInterruptionOfACallThatItHasJustMade) {
#if !defined(__x86_64__)
  GTEST_SKIP() << "only on x86-64 can an interrupted call be made again";
#endif
  EXPECT_GT(Subject({NATIVE_RANK, "spin_then_epoll"}).Read(1000, "main"), 950);
}

TEST(RunningThread, HasNoLongWriteCutShort) {
  EXPECT_GT(Subject({NATIVE_RANK, "long_write"}).Read(300, "main"), 0);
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
  EXPECT_GT(Subject({"python3", "-c", kCounting}).Read(150, "run"), 140);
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
  const Subject target({"python3", "-c", kChurning});
  EXPECT_GT(target.Read(400, "churn", false), 390);
  EXPECT_GT(target.Read(100, "churn"), 95);
}

TEST(EndingPython, HasNoMainThreadOnceItHasShutDown) {
  constexpr char kEnding[] = R"(
import ctypes, os, signal
libc = ctypes.CDLL(None)
libc.on_exit(libc.pause, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.write(1, b"R")
signal.sigwait([signal.SIGUSR1])
)";
  const Subject target({"python3", "-c", kEnding});
  ProcessStacks process(target.pid);
  EXPECT_EQ(process.MainThread().id, target.pid);
  kill(target.pid, SIGUSR1);
  while (!process.Python().Threads().empty()) std::this_thread::sleep_for(5ms);
  EXPECT_THAT(ErrorOf([&] { process.MainThread(); }), HasSubstr("shut down"));
}

std::vector<std::string> SupportedPythons() {
  const char* more = getenv("TEST_PYTHONS");
  const std::string listed = std::string("=python3 ") + (more == nullptr ? "" : more);
  std::vector<std::string> pythons;
  for (const std::string_view item : Split(listed, ' ')) {
    if (!item.empty() && !item.starts_with("3.9="))
      pythons.emplace_back(item.substr(item.find('=') + 1));
  }
  return pythons;
}

NamedValues VariablesOf(const Subject& target, const std::string& function) {
  const ProcessView process(target.pid);
  PythonReader reader(process);
  return PlainVariables(reader, reader.Threads().front(), {function, "<string>"});
}

TEST(Variables, AreReadInEveryVersion) {
  constexpr char kParked[] = R"(
import os, pathlib, time, types
LIMIT, UNUSED = 7, 8
class Control:
    def __init__(self):
        self.should_evaluate = True
        self._hidden = types.SimpleNamespace(deep=1)
    def __repr__(self):
        os._exit(1)
    __len__ = __str__ = __repr__
class Trainer:
    def parked(self, zero, negative, large, huge):
        loss, nothing, name, text = 0.25, None, "shard-é", "x" * 500
        path, batch, seen = pathlib.Path("/data") / "a.tar", {"ids": [1, 2, 3], 4: 5}, {1, 2}
        inner = lambda: (name, self, LIMIT)
        wait(LIMIT)
def wait(_):
    os.write(1, b"R")
    time.sleep(600)
trainer = Trainer()
trainer.control = Control()
trainer.parked(0, -70000, 1 << 40, 1 << 90)
)";
  const NamedValues expected = {{"LIMIT", "7"},
                                {"batch", "dict of 2"},
                                {"batch['ids']", "list of 3"},
                                {"large", "1099511627776"},
                                {"loss", "0.25"},
                                {"name", "'shard-é'"},
                                {"negative", "-70000"},
                                {"nothing", "None"},
                                {"path", "'/data/a.tar'"},
                                {"seen", "set of 2"},
                                {"self.control.should_evaluate", "True"},
                                {"text", "str of 500"},
                                {"zero", "0"}};
  for (const std::string& python : SupportedPythons())
    EXPECT_EQ(VariablesOf(Subject({python.c_str(), "-c", kParked}), "parked"), expected) << python;
}

TEST(Variables, AreBounded) {
  constexpr char kWide[] = R"(
import os, time
def parked(table):
    os.write(1, b"R")
    time.sleep(600)
parked({str(i): {"k" * j: "v" * 120 for j in range(200)} for i in range(5000)})
)";
  const NamedValues values = VariablesOf(Subject({"python3", "-c", kWide}), "parked");
  EXPECT_GT(values.size(), kMostVariables / 2);
  EXPECT_LE(values.size(), kMostVariables);
  for (const auto& [name, value] : values) EXPECT_LT(name.size() + value.size(), 256);
}

TEST(Variables, OfAChangingFrameAreRightOrLeftOut) {
  constexpr char kChurning[] = R"(
import os
def churn(steady):
    for i in range(20000):
        fleeting = {"a": [i] * (i % 7), "b": str(i), "c": type("T", (), {})() if i % 99 == 0 else 1.5}
os.write(1, b"R")
while True:
    churn("same")
)";
  for (const std::string& python : SupportedPythons()) {
    const Subject target({python.c_str(), "-c", kChurning});
    int read = 0;
    for (int i = 0; i < 100; ++i) {
      NamedValues values = VariablesOf(target, "churn");
      if (!values.contains("steady")) continue;
      EXPECT_EQ(values["steady"], "'same'") << python;
      ++read;
    }
    EXPECT_GT(read, 0) << python;
  }
}

TEST(Masker, HidesWhatMayBeASecret) {
  const Subject target({"env", "MY_TOKEN=plainwords", "python3", "-c",
                        "import os, time; os.write(1, b'R'); time.sleep(600)"});
  const Masker masker(target.pid);
  EXPECT_EQ(masker.Text("rewards/rank3/step-0042"), "rewards/rank3/step-0042");
  EXPECT_EQ(masker.Text("done/plainwords/hf_AbCdEfGh"), "done/***/hf_***");
  EXPECT_EQ(masker.Code(R"(  run("mysql -pS3cretPw", 'a\'b')  # hunter)"),
            R"(run("mysql -***", 'a\'b'))");
  EXPECT_EQ(masker.Code(R"(connect("db", pwd="hunter)"), R"(connect("***", pwd="***")");
  EXPECT_EQ(masker.Value("self.password", "424243"), "***");
  EXPECT_EQ(masker.Value("cookie", "'sid=abc'"), "***");
  EXPECT_EQ(masker.Value("url", "'https://a:b@c'"), "***");
  EXPECT_EQ(masker.Value("num_tokens", "512"), "512");
}

TEST(Masker, HidesAllOfASecretThatHoldsAnother) {
  const Masker masker(Environment{{"A_TOKEN", "plainwords"}, {"B_TOKEN", "plainwords-and-more"}});
  EXPECT_EQ(masker.Text("done/plainwords-and-more"), "done/***");
}

// By the waiting threads' names.
std::map<std::string, std::pair<std::string, Link::How>> LinksIn(pid_t pid) {
  ProcessStacks process(pid);
  const auto groups = process.Read({.all_threads = true}, 0);
  std::map<std::string, std::pair<std::string, Link::How>> links;
  for (const auto& [from, to, how] : LinkThreads(process, groups, false))
    links[groups[from].thread] = {groups[to].thread, how};
  return links;
}

TEST(ThreadLinks, AreFoundInEveryVersion) {
  constexpr char kTangled[] = R"(
import os, queue, threading, time
lock, rlock, own, items = threading.Lock(), threading.RLock(), threading.Lock(), queue.Queue()
begun = threading.Semaphore(0)
def start(name, work, daemon=True):
    thread = threading.Thread(target=work, name=name, daemon=daemon)
    thread.start()
    return thread
def rest():
    begun.release()
    time.sleep(600)
def former():
    with lock:
        pass
    rest()
def holder():
    for _ in range(1):
        with lock:
            rest()
def owner():
    rlock.acquire()
    rest()
def producer():
    rest()
    items.put(1)
def wanter():
    with lock:
        pass
def twice():
    with own:
        with own:
            pass
for work in former, holder, owner, producer:
    thread = start(work.__name__, work, daemon=work is not former)
    begun.acquire()
start("wanter", wanter), start("twice", twice), start("joiner", lambda: thread.join())
start("rwanter", lambda: rlock.acquire()), start("consumer", lambda: items.get())
os.write(1, b"R")
)";
  const decltype(LinksIn(0)) expected = {
      {"", {"former", Link::kKeepsAlive}},    {"consumer", {"producer", Link::kShares}},
      {"joiner", {"producer", Link::kEnd}},   {"rwanter", {"owner", Link::kHoldsLock}},
      {"twice", {"twice", Link::kHoldsLock}}, {"wanter", {"holder", Link::kHoldsLock}}};
  for (const std::string& python : SupportedPythons()) {
    const Subject target({python.c_str(), "-c", kTangled});
    auto links = LinksIn(target.pid);
    // Its threads have been started, and may not have blocked yet.
    for (int tries = 0; tries < 200 && links != expected; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      links = LinksIn(target.pid);
    }
    EXPECT_EQ(links, expected) << python;
  }
}

}  // namespace
}  // namespace hangscope
