#include "rank_agent/probe/handler_service.h"

#include <cxxabi.h>
#include <pthread.h>
#include "rank_agent/ipc/gpu_rows.h"

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <thread>

#include "rank_agent/ipc/rows.h"
#include "rank_agent/probe/hooks.h"

using namespace std::chrono_literals;

bool hangscope_request::WaitForStop(std::chrono::milliseconds patience) const {
  return reply.WaitForStop(patience) || *closing;
}

void hangscope_request::WaitForEnd(const std::function<bool()>& sooner) const {
  const char* end_ns = hangscope_argument(this, "end_ns");
  const int64_t left_ns =
      end_ns == nullptr ? 0 : std::strtoll(end_ns, nullptr, 10) - hangscope::probe::WallNs();
  const auto limit = std::chrono::steady_clock::now() + std::chrono::nanoseconds(left_ns) + 1s;
  while (std::chrono::steady_clock::now() < limit && !sooner() && !WaitForStop(50ms)) {
  }
}

namespace hangscope::probe {

HandlerService& HandlerService::Get() {
  static HandlerService& service = []() -> HandlerService& {
    pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                   [] {
                     Get().running_ = 0;
                     for (auto& [name, handler] : Get().handlers_) handler.running = 0;
                     Get().mutex_.unlock();
                   });
    return *new HandlerService;
  }();
  return service;
}

void HandlerService::Register(const std::string& name, hangscope_handler function, void* user) {
  const std::lock_guard lock(mutex_);
  Handler& handler = handlers_[name];
  handler.function = function;
  handler.user = user;
}

bool HandlerService::AwaitCalls(const std::string& name) {
  const auto idle = [&] {
    const std::lock_guard lock(mutex_);
    return handlers_[name].running == 0;
  };
  for (int naps = 0; !idle() && naps < 200; ++naps) std::this_thread::sleep_for(10ms);
  return idle();
}

std::string HandlerService::Names(const std::vector<std::string>& torchs) {
  std::map<std::string, char> marks;
  for (const std::string& name : torchs) {
    if (IsHandlerName(name) && !IsReservedName(name) && WhyRefused(name) == nullptr)
      marks[name] = kTorchsMark;
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [name, handler] : handlers_) {
    if (handler.function != nullptr && name != kRangesHandler && name != kTorchHandler &&
        name != kGpuHandler)
      marks[name] = kRegisteredMark;
  }
  std::string names;
  for (const auto& [name, mark] : marks) names += mark + name + '\0';
  return names;
}

void HandlerService::Call(const std::string& name, Reply reply, hangscope_handler fallback) {
  // Bounds the threads that a handler which blocks can collect.
  constexpr int kMostAtOnce = 4;
  const std::lock_guard lock(mutex_);
  const auto found = handlers_.find(name);
  Handler handler = found == handlers_.end() ? Handler() : found->second;
  if (handler.function == nullptr) handler.function = fallback;
  if (handler.function == nullptr) {
    reply.Send(ReplyStatus::kUnknown, "");
  } else if (closing_) {
    reply.Send(ReplyStatus::kFailed, "the process is exiting");
  } else if (handler.running == kMostAtOnce) {
    reply.Send(ReplyStatus::kFailed, "earlier calls have not returned");
  } else {
    Handler& entry = handlers_[name];
    std::thread(&HandlerService::Run, this, name, handler, std::move(reply)).detach();
    ++entry.running;
    ++running_;
  }
}

void HandlerService::Run(const std::string& name, Handler handler, Reply reply) {
  hangscope_request request{std::move(reply), {}, &closing_, {}, name};
  try {
    const std::string words = request.reply.ReadArguments();
    for (size_t at = 0; at < words.size(); at += request.arguments.back().size() + 1)
      request.arguments.emplace_back(words.c_str() + at);
    handler.function(&request, handler.user);
  } catch (const abi::__forced_unwind&) {
    throw;  // An interpreter that is shutting down ends the threads that ask for its lock.
  } catch (const std::exception& error) {
    hangscope_fail(&request, error.what());
  } catch (...) {
    hangscope_fail(&request, "it threw an exception");
  }
  {
    const std::lock_guard lock(mutex_);
    --handlers_[name].running;
    --running_;
  }
  request.reply.Send(request.failure.empty() ? ReplyStatus::kDone : ReplyStatus::kFailed,
                     request.failure);
}

void HandlerService::Close() {
  {
    const std::lock_guard lock(mutex_);
    if (closing_.exchange(true)) return;
  }
  // Longer than a step of the store's handler, which must not meet a finalised interpreter.
  for (int naps = 0; running_ > 0 && naps < 400; ++naps) std::this_thread::sleep_for(10ms);
}

}  // namespace hangscope::probe

const char* hangscope_argument(const hangscope_request* request, const char* key) {
  for (size_t i = 0; key != nullptr && i + 1 < request->arguments.size(); i += 2) {
    if (request->arguments[i] == key) return request->arguments[i + 1].c_str();
  }
  return nullptr;
}

const char* hangscope_argument_key(const hangscope_request* request, size_t index) {
  return index < request->arguments.size() / 2 ? request->arguments[2 * index].c_str() : nullptr;
}

int hangscope_reply(hangscope_request* request, const char* text, size_t size) {
  return request->reply.Send(hangscope::probe::ReplyStatus::kMore, {text, size}) ? 0 : EPIPE;
}

void hangscope_fail(hangscope_request* request, const char* reason) try {
  request->failure = reason == nullptr || *reason == '\0' ? "it failed" : reason;
} catch (const std::bad_alloc&) {
  request->failure = "no memory";  // Short enough to need none.
}

int hangscope_probe_wait_for_stop(hangscope_request* request, int milliseconds) {
  return request->WaitForStop(std::chrono::milliseconds(milliseconds)) ? 1 : 0;
}
