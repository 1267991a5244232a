// The words for a wait that does not end, though no rank is missing from it.
#include <algorithm>

#include "collector/report/words/device_trouble.h"
#include "collector/report/words/wording.h"

namespace hangscope {
namespace {

// Returns whether there is anything that makes the accused stand out.
bool WordOddity(const Wording& wording, const Wait& wait) {
  const RankSet& odd = wording.accused;
  if (odd.empty() || (wait.oddity == Wait::kInRecords && !wait.finished.empty())) return false;
  if (wait.oddity >= Wait::kTroubledDevice) {
    wording.Summarise("{} does not finish, and {} of {}", Describe(wait),
                      wait.oddity == Wait::kTroubledDevice
                          ? "there are new errors only on the devices"
                          : "NCCL's RAS service has an error, or no answer, only from the process",
                      wording.Name(odd));
    wording.words.next_step = "Read the job's log and `dmesg` on that host.";
    return true;
  }
  wording.Summarise("{} {} queued {}, but {} GPU {}", wording.Name(odd), Verb(odd, "has", "have"),
                    Describe(wait), Verb(odd, "its", "their"),
                    wait.oddity == Wait::kComputes
                        ? "still computes, while the others only wait"
                        : "has not begun it: an earlier kernel is long, or endless");
  wording.words.next_step =
      fmt::format("Wait if this is expected; or find that kernel with {}, or cuda-gdb.",
                  WhereStackIs(wording, odd.First()));
  return true;
}

void WordQueued(const Wording& wording, const Wait& wait) {
  const Known& computing = wording.facts.computing;
  if (const RankSet at_work = wait.waiters & computing.yes; !at_work.empty()) {
    wording.Summarise("every member has queued {}, and the GPUs of {} still compute",
                      Describe(wait), Label(at_work));
    wording.words.next_step = "Wait if this is expected.";
    return;
  }
  wording.Summarise(
      "every member has queued {}, and it has not finished. From the host, long work on the GPUs "
      "looks like an endless kernel or a dead link",
      Describe(wait));
  if (Within(wait.waiters, computing.no))
    wording.AddEvidence("no GPU uses its memory or much power, which is how waiting kernels look");
  wording.words.next_step =
      "Wait if this is expected. Under `--nccl` or TORCH_NCCL_ENABLE_TIMING=1 we see which GPUs "
      "have begun it.";
}

void WordRecordedStall(const Wording& wording, const Wait& wait) {
  WordedFinding& words = wording.words;
  const size_t more = wording.finding.waits.size() - 1;
  const std::string others = more == 0 ? "" : ", nor " + Count(more, "other operation");
  if (const RankSet moving = wait.waiters & wording.facts.transferring; !moving.empty()) {
    wording.Summarise("{} is still moving data", Describe(wait));
    wording.AddEvidence("{} moves {:.2f} MB/s", Label(moving.First()),
                        wording.facts[moving.First()].work.network_bytes / 1e6);
    words.next_step = "Wait if this is expected, or else check the speed of those hosts' links.";
  } else if (wait.opaque) {
    wording.Summarise("{} does not finish{}, and we cannot see whom it needs", Describe(wait),
                      others);
    AdviseToCompareStacks(wording);
  } else if (wait.may_be_queued && wording.accused.empty()) {
    WordQueued(wording, wait);
  } else if (!WordOddity(wording, wait)) {
    wording.Summarise("every member has entered {}, and it does not finish{}", Describe(wait),
                      others);
    words.next_step =
        wait.group == nullptr && wait.logged == nullptr
            ? "Check MASTER_ADDR, MASTER_PORT, the network interface and any firewall."
            : "Check the network and GPUs of those hosts, and that all members pass the same root.";
  }
  wording.AddEvidence("in it: {}", wording.Name(wait.waiters));
  if (!wait.finished.empty() && !wording.accused.empty())
    wording.AddEvidence("{} finished it; of those left, one may be starving the next",
                        Label(wait.finished));
}

}  // namespace

void WordStall(const Wording& wording) {
  const Facts& facts = wording.facts;
  const RankSet& ranks = wording.accused;
  WordedFinding& words = wording.words;
  const Wait& wait = wording.WaitAt(wording.finding.waits.front());
  const Wait* held = ranks.empty() || !facts.waits.of_rank.Any(ranks.First())
                         ? nullptr
                         : &wording.WaitAt(facts.waits.of_rank[ranks.First()].front());
  if (wait.awaited != nullptr) {
    WordUnheld(wording, *wait.awaited);
  } else if (wait.Presumed()) {
    words.summary =
        wait.type == Wait::kByStacks
            ? "Every rank that we see waits in communication, and stacks do not show for whom."
            : fmt::format("No rank has reported progress after {}, and none is visibly working.",
                          DescribeSteps(facts, facts.halted));
    words.evidence = DescribePlaces(facts, words.where ? wait.waiters : wait.waiters | ranks);
    if (words.where) words.doing = Doing(facts[ranks.First()], Kind::kAbsent);
    if (words.branching) words.summary += " " + Sentence(Describe(*words.branching));
    AdviseToCompareStacks(wording, /*native=*/true);
  } else if (held != nullptr && !held->finished.empty() && !Overlap(ranks, words.waiting)) {
    wording.Summarise("{} still {} what {} peers have finished", wording.Name(ranks),
                      Verb(ranks, "holds", "hold"), Verb(ranks, "its", "their"));
    wording.AddEvidence("{} is in {}, which {} finished", Label(ranks.First()), Describe(*held),
                        Label(held->finished));
    words.next_step = "Check its GPU and network link (`nvidia-smi -q`, Xid lines in `dmesg`).";
  } else {
    WordRecordedStall(wording, wait);
  }
}

void Word(const Wording& wording, const DeviceDetail& detail) {
  const DeviceFault& fault = *detail.faults.front();
  const auto lost = std::ranges::find(fault.host->ports, true, &NetworkPort::lost);
  const std::string trouble =
      (fault.gpu != nullptr ? TroublesOf(*fault.gpu) : TroublesOf(*lost)).front();
  const size_t more = detail.faults.size() - 1;
  const std::vector<size_t>& waits = wording.finding.waits;
  wording.Summarise("{} does not finish: on {}, {}{}",
                    waits.empty() ? "the GPU's work" : Describe(wording.WaitAt(waits.front())),
                    Printable(fault.host->host), trouble,
                    more == 0 ? ""
                              : fmt::format(", and there {} {}", more == 1 ? "is" : "are",
                                            Count(more, "more fault")));
  wording.words.next_step =
      wording.accused.empty()
          ? "Every host has such a fault, so look for what they share: a switch, or the driver."
          : "Read `dmesg` on that host, and restart the job without it.";
}

}  // namespace hangscope
