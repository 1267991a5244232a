// /proc gives a blocked thread's stack pointer and pc, but not the frame pointer that code built
// with one needs, as all of Ubuntu 24.04 is. This finds it without disturbing the thread.
#pragma once

#include "rank_agent/inspect/native/frame_rules.h"
#include "rank_agent/inspect/proc/process_view.h"

namespace hangscope {

// 0 if no call with a fixed target comes before this address, and on aarch64.
uint64_t CalleeOf(const ProcessMemory& memory, uint64_t return_address);

// The first place above `sp` with a return address whose call provably went to the function that
// begins between `earliest` and `latest`. Nothing after an indirect call, or on aarch64, where
// frames are found from the stack pointer.
std::optional<uint64_t> FindFrameRecord(const ProcessView& process,
                                        const FrameRules::ReadWord& read, uint64_t sp,
                                        uint64_t earliest, uint64_t latest);

}  // namespace hangscope
