// `stalled`, with its cause: ranks wait on a GPU or a port that has reported a fault.
#include <algorithm>

#include "collector/analysis/rules/rules.h"

namespace hangscope {

std::vector<Claim> FindFaultyDevices(const Facts& facts, const WaitGraph& graph) {
  if (facts.device_faults.empty()) return {};
  // A rank that is stuck in its own code is not there because of its devices.
  RankSet on_device = graph.Holders() | (graph.Roots() & (facts.on_gpu | facts.spinning));
  for (const Sink& stall : graph.Stalls())
    on_device |= facts.waits.all[stall.waits.front()].waiters;

  DeviceDetail detail;
  RankSet accused;
  for (const DeviceFault& fault : facts.device_faults) {
    // Long work on a GPU, or traffic within one host, goes on whatever becomes of a port.
    const bool bears = fault.gpu != nullptr || (!Within(facts.with_devices, fault.ranks) &&
                                                !Overlap(on_device, facts.computing.yes));
    if (!bears || !Overlap(fault.ranks, on_device)) continue;
    detail.faults.push_back(&fault);
    accused |= fault.ranks & on_device;
  }
  if (accused.empty()) return {};

  Claim claim{.kind = Kind::kStalled, .detail = detail};
  for (const Sink& stall : graph.Stalls()) {
    if (Overlap(facts.waits.all[stall.waits.front()].waiters, accused))
      claim.cause.waits.push_back(stall.waits.front());
  }
  for (const Rank rank : (accused & graph.Holders()).ToVector()) {
    const size_t held = facts.waits.of_rank[rank].front();
    if (std::ranges::count(claim.cause.waits, held) == 0) claim.cause.waits.push_back(held);
  }
  const DeviceFault& first = *detail.faults.front();
  const bool one_place = std::ranges::all_of(detail.faults, [&](const DeviceFault* fault) {
    return fault->placed && fault->host == first.host && fault->gpu == first.gpu;
  });
  const bool everywhere = !one_place && Within(facts.with_devices, accused);
  if (!everywhere) claim.accused = accused;
  claim.cause.ranks = everywhere ? accused & graph.Roots() : accused;
  claim.answers = {{Check::kSingledOut, YesOrUnknown(one_place)}};
  claim.dead_end = first.lasting;
  return {claim};
}

}  // namespace hangscope
