#include "collector/report/words/phrases.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <map>
#include <set>

#include "schemas/base/text.h"
#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

// The recorder uses C++ names; users know the Python ones.
std::string DtypeName(std::string dtype) {
  static const std::map<std::string, std::string> kNames = {
      {"Float", "float32"}, {"Double", "float64"}, {"Half", "float16"}, {"Long", "int64"},
      {"Int", "int32"},     {"Short", "int16"},    {"Char", "int8"},    {"Byte", "uint8"}};
  if (kNames.contains(dtype)) return kNames.at(dtype);
  for (char& letter : dtype) letter = static_cast<char>(std::tolower(letter));
  return dtype;
}

std::string Describe(const TensorShape& tensor) {
  std::vector<std::string> sizes;
  sizes.reserve(tensor.sizes.size());
  for (const int64_t size : tensor.sizes) sizes.push_back(std::to_string(size));
  return fmt::format("{}[{}]", DtypeName(tensor.dtype), Join(sizes, ","));
}

// Without its parameters and template arguments, which can fill a screen.
std::string ShortSymbol(std::string_view symbol) {
  constexpr size_t kLongest = 160;
  std::string name;
  int depth = 0;
  for (size_t i = 0; i < symbol.size(); ++i) {
    const char letter = symbol[i];
    if (depth == 0 && name.ends_with("operator") && symbol.substr(i).starts_with("()(")) {
      name += symbol.substr(i++, 2);
    } else if (letter == '<' || letter == '(') {
      ++depth;
    } else if (letter == '>' || letter == ')') {
      --depth;
    } else if (depth == 0 && !(letter == ':' && (name.empty() || name.ends_with("::")))) {
      name += letter;
    }
  }
  if (name.ends_with(" const")) name.resize(name.rfind(' '));
  return std::string(depth == 0 && !name.empty() ? name : symbol).substr(0, kLongest);
}

}  // namespace

std::string NameOf(const Resource& resource) {
  switch (resource.kind) {
    case Resource::kPipe:
      return "a pipe";
    case Resource::kSocket:
      return resource.name.empty() ? "a socket" : resource.name;
    case Resource::kChild:
      return resource.pid == 0 ? "a child" : fmt::format("pid {}", resource.pid);
    case Resource::kMutex:
      return fmt::format("a mutex that thread {} holds", resource.name);
    case Resource::kThread:
      return "a thread to end";
    case Resource::kOwnMutex:
      return "a mutex that it holds itself";
    case Resource::kFileLock:
      return resource.name.empty() ? "a file's lock" : "the lock on " + resource.name;
    case Resource::kLockFile:
      return resource.name.empty() ? "a lock file" : "the lock file " + resource.name;
    case Resource::kStoreKey:
      return resource.name.empty() ? "keys of a store" : "the store's key " + resource.name;
    case Resource::kClients:
      return "a request";
    case Resource::kMessages:
      return "a message";
    case Resource::kSharedMemory:
      return "a queue in shared memory";
    case Resource::kRayResults:
      return "results from Ray";
    default:
      return resource.name;
  }
}

std::string Describe(const ThreadState& state) {
  static const std::map<std::string, std::string> kVerbs = {
      {"read", "reading"},           {"pread64", "reading"},   {"readv", "reading"},
      {"preadv", "reading"},         {"write", "writing"},     {"pwrite64", "writing"},
      {"writev", "writing"},         {"pwritev", "writing"},   {"open", "opening"},
      {"openat", "opening"},         {"fsync", "syncing"},     {"recvfrom", "receiving from"},
      {"recvmsg", "receiving from"}, {"sendto", "sending to"}, {"sendmsg", "sending to"},
      {"connect", "connecting to"},  {"poll", "waiting for"},  {"ppoll", "waiting for"},
      {"wait4", "waiting for"},      {"futex", "waiting for"}};
  const std::string text = (state.state == kDiskWait ? "in " : "") + state.state;
  if (state.target.kind == Resource::kNone)
    return Printable(state.call.empty() ? text : text + " in " + state.call);
  const auto verb = kVerbs.find(state.target.IsLockOrKey() ? "poll" : state.call);
  return Printable(fmt::format("{}, {} {}", text,
                               verb == kVerbs.end() ? "in " + state.call + " on" : verb->second,
                               NameOf(state.target)));
}

std::vector<std::string> DescribeStates(const StackGroup& group) {
  std::vector<std::string> states;
  const auto add = [&](const RankSet& ranks, const std::string& text) {
    if (!ranks.empty() && !text.empty())
      states.push_back(ranks == group.ranks ? text : Label(ranks) + " " + text);
  };
  for (const ThreadState& state : group.states) add(state.ranks, Describe(state));
  add(group.waiting_for_gpu, "waiting for the GPU");
  add(group.holding_gil, "holding the GIL");
  add(group.holding_lock, "holding the mutex that the main thread waits for");
  return states;
}

std::string DescribeThread(const StackGroup& group) {
  std::vector<std::string> parts;
  if (!group.helper.empty()) parts.push_back("helper " + group.helper);
  if (!group.thread.empty()) parts.push_back("thread " + group.thread);
  return Printable(Join(parts, ", "));
}

std::string Describe(const Frame& frame) {
  if (frame.file.empty()) return Printable(frame.function);
  const std::string line = frame.line > 0 ? fmt::format(":{}", frame.line) : "";
  if (frame.Native())
    return Printable(
        fmt::format("{} [{}{}]", ShortSymbol(frame.function), BaseName(frame.file), line));
  return Printable(fmt::format("{} ({}{})", frame.function, ShortPath(frame.file), line));
}

std::string Describe(const std::vector<TensorShape>& tensors) {
  if (tensors.empty()) return "-";
  std::string first = Printable(Describe(tensors.front()));
  if (tensors.size() == 1) return first;
  const bool alike = std::ranges::count(tensors, tensors.front()) == std::ssize(tensors);
  return alike ? fmt::format("{}x {}", tensors.size(), first)
               : fmt::format("{} and {} more", first, tensors.size() - 1);
}

std::string DescribeOperation(const Call& call) {
  if (call.peer == kNoPeer) return Printable(call.operation);
  return fmt::format("{} {} {}", Printable(call.operation),
                     call.operation == "recv" ? "from" : "to", call.peer);
}

std::string Describe(const Call& call) {
  return Printable(call.operation) + (call.inputs.empty() ? "" : " of " + Describe(call.inputs)) +
         (call.root < 0 ? "" : fmt::format(" with root {}", call.root));
}

std::string Describe(const ProcessGroup& group) {
  const std::string& name = group.description.empty() ? group.name : group.description;
  if (name.empty()) return "an unnamed group";
  if (group.members.empty()) return "group " + Printable(name);
  return fmt::format("group {} [{}]", Printable(name), OwnRanks(group.members).Brief());
}

std::string Describe(const Setup& setup) {
  const std::string group = setup.group.empty() ? "a group" : "group " + Printable(setup.group);
  const std::string ranks =
      setup.needs.empty() ? "" : fmt::format(" [{}]", OwnRanks(setup.needs).Brief());
  switch (setup.call) {
    case Setup::kNewGroup:
      return "new_group for ranks" + ranks;
    case Setup::kSplitGroup:
      return "split_group of " + group + ranks;
    case Setup::kFirstUse:
      return "the start of NCCL's communicator for " + group + ranks;
    default:
      return "destroy_process_group of " + group + ranks;
  }
}

std::string Describe(const RankSet& ranks, const RankDirectory& directory) {
  constexpr size_t kMostHosts = 2;
  std::set<std::string> hosts;
  RankSet placed;
  RankSet stopped;
  for (const auto* entry : EntriesFor(directory, ranks)) {
    placed |= RanksOf(*entry);
    hosts.insert(Printable(entry->second.host));
    if (entry->second.info.state == ProcessState::kStopped) stopped |= RanksOf(*entry) & ranks;
  }
  if (hosts.empty() || !Within(ranks, placed)) return Label(ranks);
  std::string details = hosts.size() > kMostHosts ? Count(hosts.size(), "host")
                                                  : Join({hosts.begin(), hosts.end()}, ", ");
  if (details.empty()) return Label(ranks);
  if (const int32_t pid = Find(directory, ranks.First())->info.pid; ranks.size() == 1 && pid != 0)
    details += fmt::format(", pid {}", pid);
  if (!stopped.empty())
    details += stopped == ranks ? ", stopped" : "; " + Label(stopped) + " stopped";
  return fmt::format("{} ({})", Label(ranks), details);
}

std::string Describe(const Ending& ending) {
  std::vector<std::string> raised;
  raised.reserve(ending.exceptions.size());
  for (const auto& [type, message, hidden] : ending.exceptions) {
    raised.push_back(hidden            ? fmt::format("a hidden {} ({})", type, message)
                     : message.empty() ? type
                                       : fmt::format("{}: {}", type, message));
  }
  if (!raised.empty()) return "raised " + Printable(Join(raised, ", after "));
  if (ending.out_of_memory) return "was killed as its host or container ran out of memory";
  if (ending.signal == 0)
    return ending.exit_code < 0 ? "left" : fmt::format("exited with status {}", ending.exit_code);
  const char* name = sigabbrev_np(ending.signal);
  return fmt::format("died of SIG{}{}", name == nullptr ? std::to_string(ending.signal) : name,
                     ending.thread.empty() ? "" : " in thread " + Printable(ending.thread));
}

std::string_view StateName(ProcessState state) {
  switch (state) {
    case ProcessState::kAlive:
      return "alive";
    case ProcessState::kStopped:
      return "stopped";
    case ProcessState::kExited:
      return "exited";
  }
  return "unknown";
}

std::string NameOf(const ProcessInfo& info) {
  return info.ray && !info.ray->name.empty() ? info.ray->name : info.title;
}

std::string DescribeSeconds(double seconds) {
  if (seconds < 1) return fmt::format("{:.0f} ms", 1e3 * seconds);
  if (seconds < 600) return fmt::format("{:.0f} s", seconds);
  return fmt::format("{:.0f} min", seconds / 60);
}

std::string DescribeStepTime(double seconds) {
  if (seconds >= 100) return DescribeSeconds(seconds);
  if (seconds < 0.01) return fmt::format("{:.1f} ms", 1e3 * seconds);
  return seconds < 0.9995 ? DescribeSeconds(seconds) : fmt::format("{:.3g} s", seconds);
}

std::string DescribeTimeOfDay(int64_t wall_ns) {
  const time_t seconds = wall_ns / 1'000'000'000;
  tm local{};
  localtime_r(&seconds, &local);
  return fmt::format("{:02}:{:02}:{:02}", local.tm_hour, local.tm_min, local.tm_sec);
}

std::string DescribeBytes(double bytes) {
  constexpr std::string_view kUnits[] = {"B", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < std::size(kUnits); ++unit) bytes /= 1000;
  return fmt::format("{:.3g} {}", bytes, kUnits[unit]);
}

std::string Percent(double share) {
  return fmt::format("{:.0f}%", 100 * std::clamp(share, 0.0, 1.0));
}

std::string Sentence(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(text[0]));
  return text.ends_with('.') || text.ends_with('?') || text.ends_with('!') ? text : text + '.';
}

}  // namespace hangscope
