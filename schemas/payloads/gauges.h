// The last minutes of something that a job can run out of.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schemas/payloads/processes.h"

namespace hangscope {

struct Gauge {
  // The first two are one process's, and the rest its host's.
  enum Kind : uint8_t { kOwnMemory, kDescriptors, kMemory, kSharedMemory, kDisk, kGpuMemory };
  struct Reading {
    int64_t seconds = 0;  // on the wall clock
    int64_t used = 0;
    HANGSCOPE_ROW(seconds, used)
    bool operator==(const Reading&) const = default;
  };

  Kind kind = kOwnMemory;
  Slot slot = 0;
  std::string name;               // a cgroup, a folder on the disk, or a GPU's index
  int64_t limit = 0;              // 0 if there is none
  std::vector<Reading> readings;  // the oldest first
  Stack grew_in;                  // where its process was, the last time that it was seen to rise
  bool warned = false;
  HANGSCOPE_ROW(kind, slot, name, limit, readings, grew_in, warned)
  bool operator==(const Gauge&) const = default;

  bool IsOwn() const { return kind <= kDescriptors; }
  void Add(Reading reading);
  bool NearlyFull() const;
  // Whether it has grown by much, and was still growing at the end.
  bool Grew() const;
  // At the pace of a steady rise, if it is in one.
  std::optional<double> SecondsLeft() const;
};

// "/dev/shm"
std::string NameOf(const Gauge& gauge);
// "1.2 GB"
std::string DescribeAmount(const Gauge& gauge, int64_t amount);

}  // namespace hangscope
