#include "rank_agent/agent/processes/socket_meter.h"

#include "rank_agent/inspect/proc/process.h"
#include "schemas/base/sockets.h"

namespace hangscope {

void SocketMeter::Measure(const std::vector<pid_t>& processes, uint64_t awaited_inode,
                          Activity& activity) {
  const std::set<uint64_t> inodes = SocketsOf(processes);
  const std::lock_guard lock(mutex_);
  std::map<uint64_t, Counts> now;
  for (const TcpSocket& socket : inodes.empty() ? std::vector<TcpSocket>() : ListTcpSockets()) {
    if (!inodes.contains(socket.inode)) continue;
    now[socket.inode] = {socket.received_bytes, socket.sent_bytes};
    if (!by_inode_) continue;
    const Counts& before = (*by_inode_)[socket.inode];
    const Counts moved{socket.received_bytes - before.received, socket.sent_bytes - before.sent};
    totals_ = {totals_.received + moved.received, totals_.sent + moved.sent};
    if (socket.inode == awaited_inode) awaited_ += moved.received + moved.sent;
  }
  by_inode_ = processes.empty() ? std::nullopt : std::optional(std::move(now));
  activity.received_bytes = totals_.received;
  activity.sent_bytes = totals_.sent;
  activity.awaited_bytes = awaited_;
}

}  // namespace hangscope
