#include "broker/server/router.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <array>
#include <unordered_map>
#include <utility>
#include <vector>
#include <zmq_addon.hpp>

#include "broker/client/zeromq.h"
#include "broker/server/broker.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

// CURVE alone lets in anyone who knows the public key. This answers ZeroMQ's authentication
// requests (RFC 27), and admits only a client that proved it has the secret one.
class Doorkeeper {
 public:
  explicit Doorkeeper(const KeyPair& keys) {
    zmq_z85_decode(admitted_.data(), keys.public_z85.c_str());
    socket_.bind("inproc://zeromq.zap.01");
  }

  zmq::pollitem_t PollItem() { return {socket_.handle(), 0, ZMQ_POLLIN, 0}; }

  void AnswerAll() {
    constexpr size_t kRequestId = 1;
    constexpr size_t kClientKey = 6;
    zmq::multipart_t request;
    while (request.recv(socket_, ZMQ_DONTWAIT)) {
      const bool admitted =
          request.size() > kClientKey &&
          request[kClientKey] == zmq::message_t(admitted_.data(), admitted_.size());
      zmq::multipart_t reply("1.0");
      reply.add(std::move(request[kRequestId]));
      for (const char* frame : {admitted ? "200" : "400", "", "", ""}) reply.addstr(frame);
      reply.send(socket_);
    }
  }

 private:
  zmq::socket_t socket_{BusContext(), zmq::socket_type::rep};
  Key admitted_{};
};

}  // namespace

class Router::Sockets {
 public:
  Sockets(UniqueFd listener, const KeyPair& keys) : doorkeeper_(keys) {
    // Credit bounds the bytes queued for a peer; this bounds the count, with room for a reply
    // from every agent to a collector that is slow to read.
    constexpr int kMaxQueuedMessages = 1 << 18;
    router_.set(zmq::sockopt::curve_server, true);
    router_.set(zmq::sockopt::curve_secretkey, keys.secret_z85);
    router_.set(zmq::sockopt::zap_domain, "hangscope");
    // Without this, a full queue drops messages silently.
    router_.set(zmq::sockopt::router_mandatory, true);
    router_.set(zmq::sockopt::sndhwm, kMaxQueuedMessages);
    router_.set(zmq::sockopt::maxmsgsize, int64_t{kMaxMessageBytes});
    router_.set(zmq::sockopt::linger, 0);
    // By Linux's defaults, a dead host's connection would stay for 12 minutes.
    router_.set(zmq::sockopt::tcp_keepalive, 1);
    router_.set(zmq::sockopt::tcp_keepalive_idle, 30);
    router_.set(zmq::sockopt::tcp_keepalive_intvl, 10);
    router_.set(zmq::sockopt::tcp_keepalive_cnt, 6);
    fcntl(listener.Get(), F_SETFL, O_NONBLOCK);
    router_.set(zmq::sockopt::use_fd, listener.Release());
    router_.bind("tcp://127.0.0.1:1");  // Only a label: the socket is already bound.
  }

  bool Send(PeerId peer, std::string_view bytes) {
    const auto route = routes_.find(peer);
    if (route == routes_.end()) return false;
    if (zmq_send(router_.handle(), route->second.data(), route->second.size(),
                 ZMQ_SNDMORE | ZMQ_DONTWAIT) < 0) {
      if (zmq_errno() == EHOSTUNREACH) closed_.push_back(peer);
      return false;
    }
    return zmq_send(router_.handle(), bytes.data(), bytes.size(), ZMQ_DONTWAIT) >= 0;
  }

  bool Poll(Broker& broker, Instant deadline, int watched) {
    std::array<zmq::pollitem_t, 4> items = {{{nullptr, watched, ZMQ_POLLIN, 0},
                                             {router_.handle(), 0, ZMQ_POLLIN, 0},
                                             monitor_.PollItem(),
                                             doorkeeper_.PollItem()}};
    zmq_poll(items.data(), items.size(), closed_.empty() ? MillisecondsUntil(deadline) : 0);
    doorkeeper_.AnswerAll();
    NoteClosedConnections();
    // A peer's last messages may still be queued, so it is dropped only once the queue is empty.
    const size_t closed_before = closed_.size();
    if (ReceiveSome(broker)) {
      for (size_t i = 0; i < closed_before; ++i) Drop(broker, closed_[i]);
      closed_.erase(closed_.begin(), closed_.begin() + closed_before);
    }
    return items[0].revents != 0;
  }

 private:
  // Returns whether the queue is empty. A limit keeps deadlines and handshakes served in a flood.
  bool ReceiveSome(Broker& broker) {
    constexpr int kBatch = 1024;
    zmq::multipart_t frames;
    for (int i = 0; i < kBatch; ++i) {
      if (!frames.recv(router_, ZMQ_DONTWAIT)) return true;
      const PeerId peer = Identify(frames.front().to_string(), frames.back());
      // A message is one frame; anything else reaches the broker as an empty, malformed one.
      broker.OnMessage(peer, frames.size() == 2 ? frames.back().to_string_view() : "",
                       Clock::now());
    }
    return false;
  }

  PeerId Identify(const std::string& route, const zmq::message_t& frame) {
    const auto [entry, added] = peers_by_route_.emplace(route, last_peer_ + 1);
    if (!added) return entry->second;
    routes_[++last_peer_] = route;
    // The descriptor may be that of a connection whose close we have not read yet.
    NoteClosedConnections();
    const int fd = zmq_msg_get(frame.handle(), ZMQ_SRCFD);
    const PeerId previous = std::exchange(peers_by_fd_[fd], last_peer_);
    if (previous != kNoConnection) closed_.push_back(previous);
    return last_peer_;
  }

  void NoteClosedConnections() {
    // Out of descriptors, ZeroMQ raises events as fast as we read them.
    for (int i = 0; i < 1 << 16; ++i) {
      const auto event = monitor_.Next();
      if (!event) return;
      if (event->kind == ZMQ_EVENT_ACCEPT_FAILED) {
        OnAcceptFailed(event->value);
      } else if (const auto entry = peers_by_fd_.extract(event->value)) {
        closed_.push_back(entry.mapped());
      }
    }
  }

  void OnAcceptFailed(int cause) {
    if ((cause == EMFILE || cause == ENFILE) && !std::exchange(warned_, true))
      spdlog::warn("cannot take more connections ({}): raise `ulimit -Hn`", ErrnoText(cause));
  }

  void Drop(Broker& broker, PeerId peer) {
    const auto route = routes_.extract(peer);
    if (!route) return;
    peers_by_route_.erase(route.mapped());
    broker.OnDisconnect(peer);
  }

  Doorkeeper doorkeeper_;
  zmq::socket_t router_{BusContext(), zmq::socket_type::router};
  SocketMonitor monitor_{router_, ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_ACCEPT_FAILED};
  std::unordered_map<std::string, PeerId> peers_by_route_;
  std::unordered_map<PeerId, std::string> routes_;
  std::unordered_map<int, PeerId> peers_by_fd_;
  std::vector<PeerId> closed_;
  PeerId last_peer_ = kNoConnection;
  bool warned_ = false;
};

Router::Router(UniqueFd listener, const Key& key)
    : sockets_(std::make_unique<Sockets>(std::move(listener), KeyPair(key))) {}

Router::~Router() = default;

bool Router::Send(PeerId peer, const Message& message) {
  return sockets_->Send(peer, EncodeMessage(message));
}

bool Router::Poll(Broker& broker, Instant deadline, int watched) {
  return sockets_->Poll(broker, deadline, watched);
}

}  // namespace hangscope
