// How reports name things for people. Every result is printable.
#pragma once

#include <string>
#include <vector>

#include "collector/report/words/naming.h"
#include "schemas/payloads/collectives.h"
#include "schemas/snapshot/rank_directory.h"

namespace hangscope {

// "next_batch (train.py:34)", with libraries' files named from their package, or for native code
// "c10d::Work::wait [libtorch_cpu.so]".
std::string Describe(const Frame& frame);
// "/data/shard-0042.tar" or "a pipe". Unlike the rest, it is not made printable.
std::string NameOf(const Resource& resource);
// "in disk wait, reading /data/shard-0042.tar"
std::string Describe(const ThreadState& state);
// What its threads do, hold and wait for, each with its ranks unless that is all of them.
std::vector<std::string> DescribeStates(const StackGroup& group);
// "thread loader", "helper pt_data_worker" or both; empty for a rank's own main thread.
std::string DescribeThread(const StackGroup& group);
// "float32[8,4]"
std::string Describe(const std::vector<TensorShape>& tensors);
// "all_reduce" or "recv from 3"
std::string DescribeOperation(const Call& call);
// "all_reduce of float32[8,4]"
std::string Describe(const Call& call);
// "group tp [2-3]"
std::string Describe(const ProcessGroup& group);
// "new_group for ranks [0-3]"
std::string Describe(const Setup& setup);
// "rank 2 (node-a, pid 4121, stopped)" or "ranks 0,3 (node-a)", as far as `directory` tells.
std::string Describe(const RankSet& ranks, const RankDirectory& directory);

// "died of SIGSEGV"
std::string Describe(const Ending& ending);

std::string_view StateName(ProcessState state);
// An actor's own name, or else its title. It is not made printable.
std::string NameOf(const ProcessInfo& info);

// "40 ms", "31 s" or "12 min".
std::string DescribeSeconds(double seconds);
// More exactly, as for a step: "8.2 ms" or "1.25 s".
std::string DescribeStepTime(double seconds);
// "14:02:31", in the local zone.
std::string DescribeTimeOfDay(int64_t wall_ns);
// "1.25 MB"
std::string DescribeBytes(double bytes);
std::string Percent(double share);
// Adds a capital, and a full stop unless it has an end.
std::string Sentence(std::string text);
// The form of a verb that agrees with these ranks.
inline std::string_view Verb(const RankSet& ranks, std::string_view one, std::string_view many) {
  return ranks.size() == 1 ? one : many;
}

}  // namespace hangscope
