// The parts of CUPTI that need a driver. The rest, cuptiActivityGetNextRecord above all, comes from
// the real library. It prints what is done to it. OTHER_SUBSCRIBER, OTHER_USER and OTHER_BUFFER
// each have another tool use it in that way.
#pragma once

#include <cstdint>

// Records a launch with its kernel, copy and memset. An endless kernel holds its buffer back.
void LaunchKernel(const char* name, uint32_t stream, bool endless);
bool IsRecording();
