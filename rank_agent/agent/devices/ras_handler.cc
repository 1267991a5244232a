// Asks NCCL's RAS service, a thread in each rank, for the state of all communicators. Any one rank
// answers for the whole job.
#include <sys/socket.h>

#include <algorithm>

#include "broker/client/address.h"
#include "rank_agent/agent/devices/ras_answer.h"
#include "rank_agent/agent/handlers.h"
#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/sockets.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

// Jobs on one host can share the port, and the kernel then picks who gets a connection.
Address OwnService(pid_t rank, const std::vector<pid_t>& job) {
  constexpr int64_t kDefaultPort = 28028;
  const std::string setting = ReadEnvironment(rank)["NCCL_RAS_ADDR"];
  const int64_t port = ParseInteger(setting.substr(setting.rfind(':') + 1)).value_or(kDefaultPort);
  const std::set<uint64_t> ours = SocketsOf(job);
  std::optional<Address> found;
  for (const TcpSocket& listener : ListTcpListeners()) {
    if (listener.port != port) continue;
    if (!ours.contains(listener.inode)) throw Error("another job listens at NCCL's RAS port too");
    found = {listener.host, listener.port};
  }
  if (!found) throw Error("none of its host's ranks runs NCCL's RAS service");
  return *found;
}

// Reads until the service closes the connection, or only `one_line`.
std::string Say(const UniqueFd& service, std::string_view command, bool one_line,
                Instant deadline) {
  send(service.Get(), command.data(), command.size(), MSG_NOSIGNAL);
  std::string answer;
  while (!one_line || !answer.ends_with('\n')) {
    char bytes[64 << 10];
    const ssize_t got = recv(service.Get(), bytes, sizeof(bytes), 0);
    if (got == 0 || (got < 0 && errno != EAGAIN)) break;
    if (Clock::now() > deadline || answer.size() > kMaxPartBytes)
      throw Error("NCCL's RAS service did not finish its answer");
    answer.append(bytes, std::max<ssize_t>(got, 0));
  }
  return answer;
}

}  // namespace

void HandleRas(const Work& work) {
  AnswerForEachRank(work, [answer = work.answer](const LocalRank& rank) {
    const Instant deadline = answer->Deadline();
    const UniqueFd service =
        ConnectTo(OwnService(rank.info.pid, Decode<RasQuery>(answer->Arguments()).pids));
    for (const std::string_view setting : {"SET FORMAT json\n", "TIMEOUT 1\n"}) {
      if (Say(service, setting, true, deadline) != "OK\n")
        throw Error("NCCL's RAS service gives JSON only from release 2.28.7");
    }
    answer->Send({rank.number},
                 Encode(ParseRasAnswer(Say(service, "VERBOSE STATUS\n", false, deadline))));
  });
}

}  // namespace hangscope
