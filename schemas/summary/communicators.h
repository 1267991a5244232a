// NCCL tells each process only its own position in a communicator. This joins all ranks' positions
// into members and peers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "schemas/payloads/collectives.h"

namespace hangscope {

class Communicators {
 public:
  void Add(const RankCollectives& records);
  // `kind` gives the size, and whether it is a duplicate.
  void Add(Rank rank, const std::string& name, const ProcessGroup& kind,
           const std::vector<int32_t>& positions);
  bool Empty() const { return communicators_.empty(); }
  // Once all have been added. `world` is the job's ranks if they are known: a communicator of that
  // size has them all, including any that did not answer.
  void Conclude(const RankSet& world = {});
  // Members stay empty, and a peer becomes kNoPeer, where a rank is not known.
  void Resolve(RankCollectives& records) const;
  // Fills in its members, and whether it is one that DropDuplicates removes.
  void Resolve(ProcessGroup& group) const;
  // In any other kind of group, a peer is a rank already.
  Rank RankAt(const ProcessGroup& group, int32_t peer) const;
  // Removes those that any rank found PyTorch to record too, and those whose id is not unique.
  void DropDuplicates(RankCollectives& records) const;
  // Drops the duplicates, and resolves the rest.
  void Apply(std::vector<RankCollectives>& ranks) const;

 private:
  struct Communicator {
    int32_t size = 0;
    std::map<int32_t, Rank> ranks;  // by position
    RankSet members;
    bool in_world_order = false;
    bool duplicate = false;

    Rank At(int32_t position) const;
  };

  const Communicator* Find(const ProcessGroup& group) const;

  std::map<std::string, Communicator> communicators_;
};

}  // namespace hangscope
