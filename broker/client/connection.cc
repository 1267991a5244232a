#include "broker/client/connection.h"

#include <arpa/inet.h>

#include <map>
#include <mutex>
#include <vector>

#include "broker/client/runtime_folder.h"
#include "broker/client/zeromq.h"
#include "schemas/base/error.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

// The key that each broker last accepted. The file may lie on the very file system that has hung.
class AcceptedKeys {
 public:
  static std::optional<Key> Of(const Address& broker) {
    const std::lock_guard lock(mutex);
    return Keys()[broker.ToString()];
  }

  static void Set(const Address& broker, const std::optional<Key>& key) {
    const std::lock_guard lock(mutex);
    Keys()[broker.ToString()] = key;
  }

 private:
  // Never destroyed, since threads connect until the process ends.
  static std::map<std::string, std::optional<Key>>& Keys() {
    static auto& keys = *new std::map<std::string, std::optional<Key>>;
    return keys;
  }

  static inline std::mutex mutex;
};

Key KeyFor(const Address& broker) {
  if (const auto key = AcceptedKeys::Of(broker)) return *key;
  // A broker that could keep no key in the home folder has one of its own.
  const std::filesystem::path own = RuntimeFile::PathOf(RuntimeFile::kKey, broker.port);
  if (const auto text = RuntimeFile::Read(own); text && IsLocal(broker))
    return ParseKey(*text, own);
  try {
    return LoadKey();
  } catch (const Error& error) {
    throw Error("{}{}", error.what(), HowToFetchKey(broker));
  }
}

}  // namespace

struct Connection::Sockets {
  Address broker;
  Key key{};
  zmq::socket_t dealer{BusContext(), zmq::socket_type::dealer};
  SocketMonitor monitor{
      dealer, ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED};
};

Connection::Connection(const Address& broker) {
  const Key key = KeyFor(broker);
  const KeyPair keys(key);
  const Address route = Reachable(broker);
  sockets_ = std::make_unique<Sockets>();
  sockets_->broker = broker;
  sockets_->key = key;
  zmq::socket_t& dealer = sockets_->dealer;
  dealer.set(zmq::sockopt::curve_serverkey, keys.public_z85);
  dealer.set(zmq::sockopt::curve_publickey, keys.public_z85);
  dealer.set(zmq::sockopt::curve_secretkey, keys.secret_z85);
  dealer.set(zmq::sockopt::maxmsgsize, int64_t{kMaxMessageBytes});
  dealer.set(zmq::sockopt::linger, 200);
  dealer.set(zmq::sockopt::reconnect_ivl, 100);
  dealer.set(zmq::sockopt::reconnect_ivl_max, 1000);
  // Otherwise TCP's own back-off keeps us away for minutes after a partition has healed.
  dealer.set(zmq::sockopt::connect_timeout, 5000);
  dealer.set(zmq::sockopt::tcp_maxrt, 20000);
  in_addr ignored{};
  dealer.set(zmq::sockopt::ipv6, inet_pton(AF_INET, route.host.c_str(), &ignored) != 1);
  try {
    dealer.connect("tcp://" + route.ToString());
  } catch (const zmq::error_t& error) {
    throw Error("cannot connect to {} ({}): check the address", broker.ToString(), error.what());
  }
}

Connection::~Connection() = default;

Connection::Event Connection::Wait(Instant deadline, Message& message,
                                   std::span<const int> wake_on) {
  std::vector<zmq::pollitem_t> items = {{sockets_->dealer.handle(), 0, ZMQ_POLLIN, 0},
                                        sockets_->monitor.PollItem()};
  for (const int fd : wake_on) items.push_back({nullptr, fd, ZMQ_POLLIN, 0});
  zmq_poll(items.data(), static_cast<int>(items.size()), MillisecondsUntil(deadline));

  // Messages go first, so that none is lost to the close that followed it.
  zmq::message_t frame;
  if (sockets_->dealer.recv(frame, zmq::recv_flags::dontwait)) {
    message = DecodeMessage(frame.to_string_view());
    return Event::kMessage;
  }
  const auto event = sockets_->monitor.Next();
  if (!event) return Event::kIdle;
  if (event->kind == ZMQ_EVENT_CONNECT_RETRIED) return Event::kNobody;
  if (event->kind == ZMQ_EVENT_DISCONNECTED) {
    sockets_->dealer.set(zmq::sockopt::linger, 0);
    if (!connected_) AcceptedKeys::Set(sockets_->broker, std::nullopt);
    return connected_ ? Event::kClosed : Event::kRejected;
  }
  connected_ = true;
  AcceptedKeys::Set(sockets_->broker, sockets_->key);
  return Event::kConnected;
}

std::array<int, 2> Connection::Descriptors() const {
  return {sockets_->dealer.get(zmq::sockopt::fd), sockets_->monitor.Descriptor()};
}

bool Connection::Send(const Message& message) {
  const std::string bytes = EncodeMessage(message);
  return sockets_->dealer.send(zmq::buffer(bytes), zmq::send_flags::dontwait).has_value();
}

void FlushBus() {
  BusContext().close();
}

}  // namespace hangscope
