#include "rank_agent/inspect/channels.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "rank_agent/inspect/proc/counters.h"
#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/proc/system_call.h"
#include "rank_agent/inspect/python/python_variables.h"
#include "schemas/base/sockets.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

using Scope = PythonReader::Scope;

bool Uses(const Scope& scope, std::initializer_list<std::string_view> names) {
  return std::ranges::find_first_of(scope.names, names) != scope.names.end();
}

class ChannelFinder {
 public:
  ChannelFinder(ProcessStacks& process, std::string ray_job)
      : process_(process), ray_job_(std::move(ray_job)) {
    for (const TcpSocket& socket : ListTcpListeners()) {
      listeners_.insert(socket.inode);
      served_ports_.insert(socket.port);
    }
    for (const UnixSocket& socket : ListUnixSockets()) {
      if (socket.named) (socket.listening ? listeners_ : accepted_).insert(socket.inode);
      peers_[socket.inode] = socket.peer_inode;
    }
  }

  // Throws TornRead.
  void Refine(const ProcessStacks::Thread& thread, ThreadState& state) {
    constexpr size_t kMostFrames = 6;
    Resource& target = state.target;
    if (target.IsLockOrKey()) return;
    const auto scopes = process_.Python().Scopes(*thread.python, kMostFrames);
    const bool naps = state.call.ends_with("nanosleep") && state.timer_seconds.value_or(0) <= 2;
    const bool polls = naps || state.state == kRunning || state.call == "sched_yield";
    const bool on_event = target.name == "anon_inode:[eventfd]" || InZeroMq(scopes);
    Resource found = InLibraryCall(scopes, state.call);
    if (found.kind == Resource::kNone && (polls || on_event)) found = InSharedMemory(scopes);
    if (found.kind == Resource::kNone && naps && !scopes.empty()) found = Polled(scopes.front());
    if (found.kind == Resource::kNone && on_event) found = {Resource::kMessages};
    if (found.kind == Resource::kNone && AwaitsClients(thread.id, state, scopes))
      found = {Resource::kClients};
    if (found.kind == Resource::kNone) found = CalledFromEventLoop(thread.id, state);
    if (found.kind != Resource::kNone) target = std::move(found);
    target.accepted = target.kind == Resource::kSocket &&
                      (accepted_.contains(target.inode) || served_ports_.contains(target.port));
    target.paired = target.kind == Resource::kSocket && !target.accepted &&
                    peers_.contains(target.inode) && !accepted_.contains(peers_.at(target.inode));
  }

 private:
  static bool InZeroMq(const std::vector<Scope>& scopes) {
    return !scopes.empty() && scopes.front().frame.file.find("/zmq/") != std::string::npos;
  }

  static uint64_t Local(const Scope& scope, const std::string& name) {
    return scope.variables.contains(name) ? scope.variables.at(name) : 0;
  }

  // Of multiprocessing's, whose readers take turns: only one is in a system call on it.
  Resource BehindQueue(uint64_t queue) const {
    const uint64_t reader = objects_.Attributes(queue)["_reader"];
    const uint64_t handle = objects_.Attributes(reader == 0 ? queue : reader)["_handle"];
    const Descriptor open =
        ReadDescriptor(pid_, handle == 0 ? -1 : objects_.Integer(handle).value_or(-1));
    if (open.pipe != 0) return {Resource::kPipe, "", open.pipe};
    return open.socket == 0 ? Resource() : Resource{Resource::kSocket, "", open.socket};
  }

  // An ObjectRef holds its id, in which the actor's ends with the job's. What only looks like one
  // matches no actor.
  Resource RayResults(uint64_t references) const {
    constexpr size_t kMostReferences = 64;
    constexpr size_t kReferenceBytes = 96;
    constexpr size_t kActorDigits = 32;
    std::set<std::string> actors;
    std::vector<uint64_t> items =
        references == 0 ? std::vector<uint64_t>() : objects_.Items(references);
    items.resize(std::min(items.size(), kMostReferences));
    for (const uint64_t item : items) {
      std::string hex;
      for (const uint8_t byte : process_.Process().memory.Read(item, kReferenceBytes))
        hex += fmt::format("{:02x}", byte);
      for (size_t at = 0; at + kActorDigits <= hex.size() && !ray_job_.empty(); at += 2) {
        if (const std::string id = hex.substr(at, kActorDigits); id.ends_with(ray_job_))
          actors.insert(id);
      }
    }
    return {.kind = Resource::kRayResults,
            .name = Join({actors.begin(), actors.end()}, " "),
            .shared = true};
  }

  Resource InLibraryCall(const std::vector<Scope>& scopes, const std::string& call) const {
    for (const Scope& scope : scopes) {
      const auto is = [&](const char* file, const char* function) {
        return scope.frame.function == function && scope.frame.file.ends_with(file);
      };
      if (is("/ray/_private/worker.py", "get_objects"))
        return RayResults(Local(scope, "object_refs"));
      if (is("/ray/_private/worker.py", "wait")) return RayResults(Local(scope, "ray_waitables"));
      if (is("/multiprocessing/queues.py", "get") && call == "futex")
        return BehindQueue(Local(scope, "self"));
    }
    return {};
  }

  // Of the innermost function that has any at hand, if that is just one.
  Resource InSharedMemory(const std::vector<Scope>& scopes) const {
    for (const Scope& scope : scopes) {
      std::set<std::string> names;
      for (const auto& [name, object] : Reachable(objects_, scope, 2)) {
        if (objects_.TypeName(object) == "SharedMemory")
          names.insert(objects_.Text(objects_.Attribute(object, "_name")));
      }
      if (names.size() > 1) return {};
      if (!names.empty() && Uses(scope, {"sleep", "sched_yield", "wait", "poll"}))
        return {Resource::kSharedMemory, "/dev/shm" + *names.begin()};
    }
    return {};
  }

  // By a loop of the job's own, which looks and sleeps.
  Resource Polled(const Scope& scope) const {
    if (!Uses(scope, {"get_nowait", "empty", "poll", "NOBLOCK", "DONTWAIT", "Empty"})) return {};
    std::vector<Resource> channels;
    for (const auto& [name, object] : Reachable(objects_, scope, 1)) {
      const std::string& type = objects_.TypeName(object);
      if (type == "Socket") return {Resource::kMessages};
      if (!type.ends_with("Queue") && type != "Connection") continue;
      if (Resource one = BehindQueue(object); one.kind != Resource::kNone) channels.push_back(one);
    }
    return channels.empty() ? Resource() : channels.front();
  }

  bool AwaitsClients(pid_t thread, const ThreadState& state,
                     const std::vector<Scope>& scopes) const {
    if (state.call.starts_with("accept") || listeners_.contains(state.target.inode)) return true;
    const auto call = SystemCall::Of(pid_, thread);
    if (!call || scopes.empty()) return false;
    // A debugger reads its commands there too.
    if (state.call == "read" && call->arguments[0] == STDIN_FILENO) {
      return std::ranges::none_of(
          scopes, [](const Scope& scope) { return scope.frame.function.ends_with("cmdloop"); });
    }
    return std::ranges::any_of(Watched(thread, state),
                               [&](uint64_t inode) { return listeners_.contains(inode); });
  }

  // The inodes of the sockets that it waits for, if it is in epoll.
  std::set<uint64_t> Watched(pid_t thread, const ThreadState& state) const {
    const auto call = state.call.starts_with("epoll") ? SystemCall::Of(pid_, thread) : std::nullopt;
    const std::string watched =
        call ? ReadEntry(pid_, 0, fmt::format("fdinfo/{}", call->arguments[0])) : "";
    std::set<uint64_t> inodes;
    for (const std::string_view line : Split(watched, '\n')) {
      if (line.starts_with("tfd:"))
        inodes.insert(ReadDescriptor(pid_, CounterIn(line, "tfd")).socket);
    }
    return inodes;
  }

  // Of several connections the newest, since a pool keeps old ones open.
  Resource CalledFromEventLoop(pid_t thread, const ThreadState& state) const {
    const std::set<uint64_t> watched = Watched(thread, state);
    Resource newest;
    for (const TcpSocket& socket : watched.empty() ? std::vector<TcpSocket>() : ListTcpSockets()) {
      if (socket.inode > newest.inode && watched.contains(socket.inode))
        newest = ResourceOf(socket);
    }
    return newest;
  }

  ProcessStacks& process_;
  const std::string ray_job_;
  const pid_t pid_ = process_.Process().pid;
  const PythonObjects& objects_ = process_.Python().Objects();
  std::set<uint64_t> listeners_;
  std::set<uint64_t> accepted_;
  std::map<uint64_t, uint64_t> peers_;  // of Unix sockets
  std::set<int32_t> served_ports_;
};

}  // namespace

void NameChannels(ProcessStacks& process, const std::string& ray_job,
                  std::vector<StackGroup>& groups) {
  if (!process.Note().empty()) return;
  ChannelFinder finder(process, ray_job);
  for (size_t i = 0; i < groups.size(); ++i) {
    const ProcessStacks::Thread& thread = process.ThreadsRead()[i];
    try {
      if (thread.python && !groups[i].states.empty())
        finder.Refine(thread, groups[i].states.front());
    } catch (const TornRead&) {
      // Then it has moved on.
    }
  }
}

}  // namespace hangscope
