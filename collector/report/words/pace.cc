// The words for findings about how fast a job moves.
#include "collector/report/words/wording.h"

namespace hangscope {
namespace {

// 0 if unknown.
double StepSecondsOf(const Facts& facts, Rank rank) {
  if (facts.workloads.contains(rank)) return facts.workloads.at(rank).step_seconds;
  return facts.trends.empty() || facts.HasSeveralWorlds() ? 0 : facts.trends.front().step_seconds;
}

// "40 ms more in each step, in backward"
std::string DescribeExcess(const LineShare& excess, const std::string& amount) {
  if (2 * excess.collecting > excess.share) return amount + ", collecting garbage";
  return excess.phase == Phase::kOther ? amount
                                       : fmt::format("{}, in {}", amount, NameOf(excess.phase));
}

std::string DescribeCause(const Wording& wording, const SlowdownDetail& detail) {
  const std::string whose = detail.ranks == detail.asked ? "the ranks" : wording.Name(detail.ranks);
  switch (detail.cause) {
    case SlowdownDetail::kNeighbour:
      wording.AddEvidence("outside the job, {:.1f} more cores are busy than before",
                          detail.foreign_cores);
      wording.words.next_step = "See what else runs on that host, with `top`.";
      return fmt::format("A neighbour has taken the cores of {}.", whose);
    case SlowdownDetail::kCrowding:
      wording.words.next_step = "Give the job more cores, or run fewer workers and threads.";
      return fmt::format("There are no longer enough cores for {}.", whose);
    case SlowdownDetail::kCommunication:
      wording.words.next_step =
          "`hangscope request profile` shows who waits for whom, and the bandwidth.";
      return "The time goes into waiting for communication.";
    case SlowdownDetail::kFunction:
      break;
    default:
      return "No one function has gained the time.";
  }
  wording.words.doing =
      DescribeExcess(detail.gained, DescribeStepTime(detail.gained.share) + " more in each step");
  if (wording.facts.UsesGpus())
    wording.words.next_step =
        "If that line waits for the GPU, `hangscope request profile --gpu` shows the kernels.";
  return "";
}

}  // namespace

void Word(const Wording& wording, const StragglerDetail& detail) {
  const RankSet& all = wording.accused;
  if (detail.basis == StragglerDetail::kByClock) {
    wording.Summarise("the GPU of {} is throttled far below its peers", wording.Name(all));
    wording.words.next_step =
        "Check its cooling and power. TORCH_NCCL_ENABLE_TIMING=1 shows what that costs the job.";
    return;
  }
  if (detail.basis == StragglerDetail::kByIdleTime) {
    wording.Summarise("{} keeps its peers waiting in their sends and recvs, step after step",
                      wording.Name(all));
    wording.AddEvidence("over {}, each of them waited for at least {} more of the time",
                        DescribeSeconds(detail.span_seconds), Percent(detail.share));
  } else if (detail.basis == StragglerDetail::kByWork) {
    wording.Summarise(
        "{} works {} longer in each step than the others of its stage, which takes {} of the job's "
        "time",
        wording.Name(all), DescribeStepTime(detail.mean_seconds), Percent(detail.share));
  } else {
    wording.Summarise("{} {} {}{} after {} peers, step after step, which takes {} of their time",
                      wording.Name(all), Verb(all, "arrives", "arrive"), Verb(all, "", "up to "),
                      DescribeStepTime(detail.mean_seconds), Verb(all, "its", "their"),
                      Percent(detail.share));
    wording.AddEvidence(
        "{} was late {} times in {}{}, and hardly waited itself", Label(detail.worst), detail.count,
        DescribeSeconds(detail.span_seconds),
        detail.basis == StragglerDetail::kByDurations ? ", as timed on the GPUs" : "");
  }
  if (const double step = StepSecondsOf(wording.facts, detail.worst); step > 0) {
    wording.words.lost_seconds = detail.share * step;
    wording.AddEvidence("the job loses {} in each step of {}",
                        DescribeStepTime(detail.share * step), DescribeStepTime(step));
  }
  if (detail.lost) {
    if (wording.finding.culprits.empty()) wording.words.there = {detail.worst};
    wording.words.doing =
        fmt::format("{} of its time, against {} on its peers", Percent(detail.lost->share),
                    Percent(detail.lost->peers_share));
  }
  wording.words.next_step = "`hangscope request profile` shows the ranks side by side.";
}

void Word(const Wording& wording, const SlowdownDetail& detail) {
  const Slowdown& change = detail.change;
  const std::string world = WorldName(detail.first_rank);
  wording.words.slowdown = change;
  const bool shared = 2 * detail.ranks.size() > detail.asked.size() || detail.ranks.empty();
  wording.words.there = shared ? wording.facts.WorldsOf(detail.asked) : detail.ranks;
  wording.words.lost_seconds = change.step_seconds - change.step_seconds_before;
  wording.words.next_step = "`hangscope request profile` shows where a step's time goes now.";
  wording.Summarise("since {}, about step {}, a step{} takes {}, up from {}: {:.0f}% longer",
                    DescribeTimeOfDay(change.since_ns), change.since_step,
                    world.empty() ? "" : " of " + world, DescribeStepTime(change.step_seconds),
                    DescribeStepTime(change.step_seconds_before),
                    100 * (change.step_seconds / change.step_seconds_before - 1));
  if (const std::string cause = DescribeCause(wording, detail); !cause.empty())
    wording.words.summary += " " + cause;
  if (detail.cause >= SlowdownDetail::kNeighbour && detail.starved_seconds >= 0.001)
    wording.AddEvidence("a rank waits {} longer for a core in each step",
                        DescribeStepTime(detail.starved_seconds));
}

void Word(const Wording& wording, const StageDetail& detail) {
  wording.words.there = detail.ranks;
  wording.Summarise(
      "stage {} of the pipeline's {} ({}) has more to do than the others, which costs {} of the "
      "job's time",
      detail.stage + 1, detail.stages, Label(detail.ranks), Percent(wording.finding.price));
  wording.AddEvidence("it works for {} of each step, and the others for {}", Percent(detail.work),
                      Percent(detail.others_work));
  if (detail.ranks.size() == 1)
    wording.AddEvidence("no other rank plays its part, so a slow device would look the same");
  wording.words.doing = DescribeExcess(
      detail.excess, Percent(detail.excess.share) + " more of the time than in other stages");
  wording.words.next_step = "Move layers from that stage to the others.";
}

void Word(const Wording& wording, const UnevenDetail& detail) {
  wording.words.there = detail.ranks;
  const std::string price = Percent(wording.finding.price);
  if (detail.collecting > 0) {
    wording.Summarise("garbage collection stops {}, which costs {} of the job's time",
                      Verb(detail.ranks, "the job again and again",
                           "each rank at a different step, and all wait for each"),
                      price);
    wording.AddEvidence("a rank collects for {} of its time", Percent(detail.collecting));
    wording.words.doing = "which sets off most collections";
    wording.words.next_step =
        "Call gc.disable(), and gc.collect() on all ranks at the same step; or gc.freeze() after "
        "set-up.";
    return;
  }
  wording.Summarise(
      "the work is uneven: in each step another rank takes longest, which costs {} of the job's "
      "time",
      price);
  wording.AddEvidence("{} of {} came last in turn, at {}", detail.leaders,
                      Count(detail.ranks.size(), "rank"), Count(detail.rounds, "meeting"));
  wording.words.doing = DescribeExcess(detail.excess, "longer on the rank that comes last");
  wording.words.next_step =
      "Give the ranks batches of equal cost, as by packing or sorting sequences by length.";
}

void AddStep(const Wording& wording) {
  const RankSet ranks = wording.facts.WorldsOf(wording.words.there | wording.finding.waiting);
  for (const Trend& trend : wording.facts.trends) {
    if (!ranks.empty() && !ranks.Contains(trend.first_rank)) continue;
    wording.words.step = {trend.step, trend.reported, trend.step_seconds};
    return;
  }
}

std::string Describe(const StepReached& reached) {
  const std::string steps = reached.reported ? fmt::format("at step {}", reached.step)
                                             : "after " + Count(reached.step, "step");
  return reached.seconds == 0
             ? steps
             : fmt::format("{}{} {} each", steps, reached.reported ? ", at" : " of",
                           DescribeStepTime(reached.seconds));
}

}  // namespace hangscope
