#include "rank_agent/probe/request_service.h"

#include "rank_agent/ipc/gpu_rows.h"
#include "rank_agent/probe/gpu/gpu_recorder.h"
#include "rank_agent/probe/probe.h"
#include "rank_agent/probe/torch_handlers.h"

namespace hangscope::probe {

RequestService::RequestService() {
  HandlerService::Get().Register(
      kRangesHandler,
      [](hangscope_request* request, void*) {
        if (Probe* probe = Probe::Existing()) probe->Requests().Ranges().Record(*request);
      },
      nullptr);
  HandlerService::Get().Register(kGpuHandler, RecordGpu, nullptr);
}

void RequestService::Answer(const AgentRequest& request, Reply reply) try {
  // A rank that was stopped finds requests that the agent has long given up on.
  if (reply.Abandoned()) return;
  const std::string name(request.name, strnlen(request.name, sizeof(request.name)));
  switch (request.kind) {
    case RequestKind::kHandler:
      return CallHandler(name, std::move(reply));
    case RequestKind::kHandlerNames:
      reply.Send(ReplyStatus::kDone, HandlerService::Get().Names(TorchsHandlers()));
      return;
    case RequestKind::kRelease:
      return;
  }
} catch (const std::exception&) {
  // There is no memory or thread to spare. The agent sees the socket close.
}

std::vector<std::string> RequestService::TorchsHandlers() {
  const std::lock_guard lock(gate_);
  return closed_ ? std::vector<std::string>() : TorchHandlerNames();
}

void RequestService::CallHandler(const std::string& name, Reply reply) {
  const bool torchs = IsHandlerName(name) && std::ranges::count(TorchsHandlers(), name) > 0;
  HandlerService::Get().Call(name, std::move(reply), torchs ? CallTorchHandler : nullptr);
}

void RequestService::Close() {
  HandlerService::Get().Close();
  const std::lock_guard lock(gate_);
  closed_ = true;
}

}  // namespace hangscope::probe
