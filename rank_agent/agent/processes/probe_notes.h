// What a probe has noted of its process, as lines of JSON.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "broker/client/address.h"
#include "rank_agent/agent/collectives/nccl_records.h"
#include "schemas/dumps/recorder_dump.h"
#include "schemas/payloads/close_up.h"
#include "schemas/payloads/processes.h"

namespace hangscope {

struct RayNote {
  Role role = Role::kDriver;
  RayIdentity identity;
  std::string actor_class;
};

struct ProbeNotes {
  // A line that cannot be read is passed over.
  void Apply(std::string_view line, pid_t pid);
  // Whether the call that this thread made then has raised at once, and so was never launched.
  bool Raised(int64_t thread, int64_t time_ns, int64_t next_call_ns) const;
  // How many of the group's numbers captured collectives had used up by that time.
  int64_t Captured(const std::string& group, int64_t time_ns) const;
  // Whether it was capturing a CUDA graph at that time.
  bool Capturing(int64_t time_ns) const;

  std::optional<Membership> claim;
  std::optional<RayNote> ray;
  std::optional<Address> started_elsewhere;  // the store of the ranks that it starts over ssh
  bool joined = false;
  bool recording = true;
  // Each backend in use that has a recorder, with its address, or 0 where PyTorch does not tell it.
  std::map<std::string, uint64_t> recorders;
  KnownGroups groups;
  std::vector<std::string> group_names;           // in the order noted
  std::map<uint64_t, std::string> group_objects;  // the living ones, by Python's id
  Setup setup;
  std::map<int64_t, GroupBegun> groups_begun;
  std::vector<std::string> keys_set;  // the first two of each form
  std::vector<DeadChild> dead_workers;
  NamedValues settings;
  Raising raising;
  std::map<int64_t, int64_t> captures;                         // each one's end, by its start
  std::map<std::string, std::map<int64_t, int64_t>> captured;  // totals, by group and time
  std::set<std::pair<int64_t, int64_t>> exceptions;            // thread and time
  // PyTorch's own dump could query a CUDA event that has been freed, or is part of a capture.
  bool loose_events = false;
  std::optional<Ending> ending;
  Stack traceback;      // of its exception, or else of where it left
  std::string printed;  // these two as in RankDetails
  std::string dead_thread;
  std::optional<uint8_t> exit_code;   // that it has passed to exit
  std::shared_ptr<NcclRecords> nccl;  // once our NCCL plugin records
  std::string nccl_problem;
};

}  // namespace hangscope
