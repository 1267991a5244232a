#include "rank_agent/launcher/signal_decoy.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>
#include <cstring>
#include <string_view>

namespace hangscope {
namespace {

constexpr std::string_view kName = "decoy";
constexpr pid_t kNobody = -1;

[[noreturn]] void Decoy(int socket, std::span<char*> own_words) {
  // How long a sender that goes through processes one by one may take between two of them.
  constexpr timespec kGrace{.tv_nsec = 25'000'000};
  dup2(socket, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  prctl(PR_SET_NAME, kName.data());
  const size_t room = std::strlen(own_words[0]);
  for (char* word : own_words) std::memset(word, ' ', std::strlen(word));
  kName.copy(own_words[0], room);

  int signal = 0;
  while (recv(STDIN_FILENO, &signal, sizeof(signal), 0) == sizeof(signal)) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    siginfo_t received{};
    const pid_t sender =
        sigtimedwait(&one, &received, &kGrace) == signal ? received.si_pid : kNobody;
    send(STDIN_FILENO, &sender, sizeof(sender), MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

SignalDecoy::SignalDecoy(std::span<char*> own_words) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return;
  socket_ = UniqueFd(ends[0]);
  const UniqueFd childs_end(ends[1]);
  if (fork() == 0) Decoy(childs_end.Get(), own_words);
}

bool SignalDecoy::AlsoReceived(int signal, pid_t sender) const {
  constexpr int kPatienceMs = 500;
  pid_t reported = kNobody;
  // Answers that came too late for an earlier question.
  while (recv(socket_.Get(), &reported, sizeof(reported), MSG_DONTWAIT) > 0) {
  }
  pollfd answer{socket_.Get(), POLLIN, 0};
  return send(socket_.Get(), &signal, sizeof(signal), MSG_NOSIGNAL | MSG_DONTWAIT) > 0 &&
         poll(&answer, 1, kPatienceMs) > 0 &&
         recv(socket_.Get(), &reported, sizeof(reported), 0) > 0 && reported == sender;
}

}  // namespace hangscope
