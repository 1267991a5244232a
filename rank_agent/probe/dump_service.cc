#include "rank_agent/probe/dump_service.h"

#include "rank_agent/ipc/gpu_rows.h"
#include "rank_agent/probe/gpu/gpu_recorder.h"
#include "rank_agent/probe/probe.h"
#include "rank_agent/probe/torch_handlers.h"

namespace hangscope::probe {

DumpService::DumpService() {
  HandlerService::Get().Register(
      kRangesHandler,
      [](hangscope_request* request, void*) {
        if (Probe* probe = Probe::Existing()) probe->Dumps().Ranges().Record(*request);
      },
      nullptr);
  HandlerService::Get().Register(kGpuHandler, RecordGpu, nullptr);
}

void DumpService::Answer(const DumpRequest& request, Reply reply) try {
  // A rank that was stopped finds requests that the agent has long given up on.
  if (reply.Abandoned()) return;
  const std::string name(request.name, strnlen(request.name, sizeof(request.name)));
  switch (request.kind) {
    case DumpKind::kHandler:
      return CallHandler(name, std::move(reply));
    case DumpKind::kHandlerNames:
      reply.Send(DumpStatus::kDone, HandlerService::Get().Names(TorchsHandlers()));
      return;
    case DumpKind::kRelease:
      return;
  }
} catch (const std::exception&) {
  // There is no memory or thread to spare. The agent sees the socket close.
}

std::vector<std::string> DumpService::TorchsHandlers() {
  const std::lock_guard lock(gate_);
  return closed_ ? std::vector<std::string>() : TorchHandlerNames();
}

void DumpService::CallHandler(const std::string& name, Reply reply) {
  const bool torchs = IsHandlerName(name) && std::ranges::count(TorchsHandlers(), name) > 0;
  HandlerService::Get().Call(name, std::move(reply), torchs ? CallTorchHandler : nullptr);
}

void DumpService::Close() {
  HandlerService::Get().Close();
  const std::lock_guard lock(gate_);
  closed_ = true;
}

}  // namespace hangscope::probe
