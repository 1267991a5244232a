#include "collector/gather/files/dump_owners.h"

#include <algorithm>

#include "collector/gather/files/dump_names.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

// No two ranks make their calls in the same nanoseconds.
bool AreCopies(const RankCollectives& one, const RankCollectives& other) {
  const auto moment = [](const CollectiveRecord& record) {
    return std::pair(record.entered_ns, record.progress);
  };
  return std::ranges::equal(one.records, other.records, {}, moment, moment) &&
         one.calls == other.calls;
}

// There is no number 0, and the last is one too large for the groups that the dumps list.
bool CountFromOne(const std::vector<DumpFile>& dumps) {
  Rank size = 0;
  bool members_known = false;
  bool subgroups = false;
  for (const DumpFile& dump : dumps) {
    if (!dump.records) continue;
    size = std::max(size, dump.least_world_size);
    for (const ProcessGroup& group : dump.records->groups) {
      members_known |= !group.members.empty();
      subgroups |= group.name != kDefaultGroup;
    }
  }
  const auto [first, last] = std::ranges::minmax_element(dumps, {}, &DumpFile::rank);
  if (first->rank == 0 || last->rank != size) return false;
  // Gloo lists only the group that was made last, and counts within it.
  if (subgroups && !members_known) {
    throw Error(
        "{} is the last dump, and none is rank 0's: if they count from 1, rename them; if not, add "
        "an empty file for rank 0",
        last->file.path);
  }
  return true;
}

}  // namespace

void NumberDumps(std::vector<DumpFile>& dumps, std::vector<std::string>& notes) {
  std::vector<std::string> paths;
  paths.reserve(dumps.size());
  for (const DumpFile& dump : dumps) paths.push_back(dump.file.path);
  const Rank size =
      std::ranges::max_element(dumps, {}, &DumpFile::least_world_size)->least_world_size;
  const auto ranks = RanksFromNames(paths, size);
  for (size_t i = 0; i < dumps.size(); ++i) {
    if (!ranks[i])
      throw Error("cannot tell whose dump {} is: rename it by its global rank, such as rank_3",
                  paths[i]);
    dumps[i].rank = *ranks[i];
  }
  if (!CountFromOne(dumps)) return;
  for (DumpFile& dump : dumps) --dump.rank;
  notes.push_back(
      fmt::format("the files count from 1, so {} is rank {}'s", paths[0], dumps[0].rank));
}

std::map<Rank, DumpFile*> OwnersOf(const std::vector<DumpFile*>& dumps,
                                   std::vector<std::string>& notes) {
  std::map<Rank, DumpFile*> owners;
  for (DumpFile* dump : dumps) {
    DumpFile*& owner = owners.emplace(dump->rank, dump).first->second;
    if (owner == dump) continue;
    if (!owner->records) std::swap(owner, dump);
    if (!dump->records) {
      notes.push_back(fmt::format("set aside {}: {}", dump->file.path, dump->problem));
    } else if (!AreCopies(*owner->records, *dump->records)) {
      throw Error(
          "{} and {} are both dumps of rank {}: remove one or, if those numbers count within a "
          "host, rename the files by global rank",
          owner->file.path, dump->file.path, dump->rank);
    }
  }
  for (const auto& [rank, dump] : owners) {
    if (!dump->records) continue;
    for (const ProcessGroup& group : dump->records->groups) {
      if (group.members.empty() || group.members.Contains(rank)) continue;
      throw Error(
          "{} is named for rank {}, but holds records of a group of {}: rename it by its global "
          "rank",
          dump->file.path, rank, group.members.Label());
    }
  }
  return owners;
}

}  // namespace hangscope
