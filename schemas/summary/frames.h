// What the files in a Python stack say about whose code it is, and what it is doing.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "schemas/payloads/stacks.h"

namespace hangscope {

// An installed or standard file as it is imported, such as "torch/nn/modules/module.py" or
// "queue.py". Any other path is left whole.
std::string_view ShortPath(std::string_view path);

// The same, but empty for a file of no library's. A torch that is built from source counts as one.
std::string_view LibraryPath(std::string_view path);

// The frames of the user's own code, innermost first: those outside the standard library and
// site-packages or, when the trainer itself is installed there, outside the former and torch.
Stack UserFrames(const Stack& stack);
std::optional<Frame> InnermostUserFrame(const Stack& stack);
// Without native frames, and without the innermost ones of libraries that poll as they wait, as a
// DataLoader does for its workers. A rank that is stuck keeps the same.
Stack SteadyFrames(const Stack& stack);
// The library function that the user's code has called, such as "queue.get". Empty if none.
std::string LibraryCall(const Stack& stack);

// Native code; Python's, torch's, Ray's and our own; and what torch.compile and torch.fx generate.
bool IsRuntime(const Frame& frame);

// It is inside a call of torch.distributed that waits for other ranks.
bool InCommunication(const Stack& stack);
bool InInitProcessGroup(const Stack& stack);
bool InDeviceWait(const Stack& stack);
// It is native throughout, and was read as far as the code of a program that is not Python.
bool IsNativeProgram(const Stack& stack);
bool InBackward(const Stack& stack);
bool InDistributedCheckpoint(const Stack& stack);
// Its interpreter waits for the threads that are no daemons.
bool InShutdown(const Stack& stack);
bool InImport(const Stack& stack);
// A native wait that wakes only when it is over.
bool InConditionWait(const Stack& stack);
bool InCompiler(const Stack& stack);
// It is plainly in something else, such as a queue or a DataLoader. A frame of the user's own
// counts only with the native ones, since `work.wait()` and `loss.item()` show no others.
bool OutsideCommunication(const Stack& stack);
// It waits for a thread, a future or a child to finish, or is inside a library's native code. A
// wait for a queue, a lock or an event says nothing of whom it is for.
bool AwaitsOtherThreads(const Stack& stack);
// It waits for a thread or a future to finish.
bool JoinsThread(const Stack& stack);
// False of a thread without Python, of progress bars and loggers that are known, and of torch's own
// unless that other `joins` a thread.
bool MayWakeAnother(const Stack& stack, bool joins);
// It waits on a lock, event or queue that processes share.
bool InMultiprocessing(const Stack& stack);
bool InDataLoader(const Stack& stack);
// It is in a DataLoader, a pool or `subprocess`.
bool WaitsForChild(const Stack& stack);
// It only waits for processes to end.
bool JoinsProcesses(const Stack& stack);
// It is a Ray worker's loop, with no task in hand.
bool AwaitsRayTasks(const Stack& stack);
bool InRayTrainBarrier(const Stack& stack);
bool RunsCommand(const Stack& stack);

}  // namespace hangscope
