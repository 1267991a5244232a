#include "schemas/summary/spots.h"

#include <algorithm>

#include "schemas/summary/frames.h"

namespace hangscope {
namespace {

using Words = std::initializer_list<std::string_view>;

bool InAny(const Frame& frame, Words folders) {
  const std::string_view file = LibraryPath(frame.file);
  return std::ranges::any_of(folders, [&](auto folder) { return file.starts_with(folder); });
}

// Whether its name begins with one of these, or else has it after an underscore.
bool IsNamed(const Frame& frame, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    const size_t at = frame.function.find(word);
    return at == 0 || (at != std::string::npos && frame.function[at - 1] == '_');
  });
}

// By whole names, since train_and_evaluate and PPO's evaluate_actions are none of these.
bool Evaluates(const Frame& frame) {
  constexpr std::string_view kNames[] = {
      "evaluate",  "evaluate_model", "evaluation",      "evaluation_loop", "evaluation_step",
      "eval_step", "eval_loop",      "run_eval",        "run_evaluation",  "do_eval",
      "validate",  "validation",     "validation_step", "run_validation",  "estimate_loss"};
  const std::string_view name = frame.function;
  return std::ranges::count(kNames, name.substr(name.starts_with('_') ? 1 : 0)) > 0 &&
         !IsRuntime(frame);
}

// Lightning runs forward within the optimizer's step, so the innermost frame that tells decides.
std::optional<Phase> PhaseInStep(const Frame& frame) {
  if (InAny(frame, {"torch/optim/", "torch/nn/utils/clip_grad.py", "torch/amp/grad_scaler.py",
                    "deepspeed/ops/adam/"}) ||
      (frame.function == "step" && InAny(frame, {"deepspeed/"})))
    return Phase::kOptimizer;
  if (frame.function == "_call_impl" || frame.function == "training_step") return Phase::kForward;
  return std::nullopt;
}

Phase PhaseOf(const Stack& stack, const Frame& line) {
  const auto any = [&](const auto& test) { return std::ranges::any_of(stack, test); };
  if (any([](const Frame& frame) {
        return InAny(frame, {"torch/distributed/checkpoint/", "safetensors/"}) ||
               (frame.function == "save" && InAny(frame, {"torch/serialization.py"})) ||
               (IsNamed(frame, {"save"}) && IsNamed(frame, {"checkpoint", "ckpt", "model"}));
      }))
    return Phase::kCheckpoint;
  if (!InBackward(stack) && any(Evaluates)) return Phase::kEvaluation;
  if (InDataLoader(stack)) return Phase::kInput;
  // Activations that are computed again belong to backward.
  if (InBackward(stack)) return Phase::kBackward;
  for (const Frame& frame : stack) {
    if (const auto phase = PhaseInStep(frame)) return *phase;
  }
  if (InCommunication(stack)) return Phase::kCommunication;
  const bool reads = any([](const Frame& frame) {
    return InAny(frame, {"datasets/", "tokenizers/", "transformers/tokenization", "PIL/",
                         "webdataset/", "torchdata/"});
  });
  return reads || IsNamed(line, {"next_batch", "get_batch", "load_batch", "load_data", "fetch",
                                 "read_", "tokeniz", "collate", "augment"})
             ? Phase::kInput
             : Phase::kOther;
}

}  // namespace

Spot SpotOf(const Stack& stack, const Circumstances& circumstances) {
  Spot spot{.line = InnermostUserFrame(stack).value_or(Frame())};
  spot.phase = PhaseOf(stack, spot.line);
  const auto top = std::ranges::find(stack, false, &Frame::Native);
  if (top == stack.end()) return spot;
  const bool in_autograd = InAny(*top, {"torch/autograd/"});
  // `work.wait()` has no frame of its own, and nor has DDP's wait at the end of backward.
  const bool awaits_work = circumstances.rest == Rest::kOnFutex && !circumstances.on_gpu &&
                           (in_autograd || InAny(*top, {"torch/distributed/"}) ||
                            (circumstances.pending && !OutsideCommunication(stack)));
  if (top->file == kGarbageCollector) {
    spot.state = Spot::kCollecting;
  } else if (InCommunication(stack) || awaits_work) {
    spot.state = Spot::kWaiting;
    if (spot.phase == Phase::kOther) spot.phase = Phase::kCommunication;
  } else if (circumstances.rest != Rest::kNone && !in_autograd) {
    spot.state = Spot::kBlocked;
  }
  return spot;
}

}  // namespace hangscope
