// The parts of CUPTI that need a driver. The rest, cuptiActivityGetNextRecord above all, comes from
// the real library. It prints what is done to it, and with OTHER_SUBSCRIBER set it is taken.
#pragma once

#include <cstdint>

// Records a launch with its kernel, copy and memset. An endless kernel holds its buffer back.
void LaunchKernel(const char* name, uint32_t stream, bool endless);
bool IsRecording();
