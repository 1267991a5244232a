#include "collector/report/words/explanation.h"

#include <fmt/core.h>
#include <map>

#include "collector/report/words/diagnosis.h"
#include "collector/report/words/phrases.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

struct CheckWords {
  std::string_view name;
  std::string_view question;
  std::string_view settled_by;
};

// In the order of the checks.
constexpr CheckWords kChecks[] = {
    {"fresh", "Is what we know of it of the present?", "another look, or dumps of one moment"},
    {"needed", "Does the wait need it?", "records of the collectives"},
    {"waits_for_nobody", "Is it in no wait of its own?", "its native stack, or `--nccl`"},
    {"idle", "Is it doing no work?", "two readings of its CPU and I/O"},
    {"unannounced", "Is nobody involved within expect_pause?"},
    {"lasted", "Has it lasted?", "more time"},
    {"seen_twice", "Did the look before show the same?", "another look"},
    {"majority", "Do most members agree against it?", "more members' calls"},
    {"unrequested", "Was the job not asked to end?"},
    {"first", "Did it go before the others?", "the ranks' logs"},
    {"others_run", "Is the rest of the job not stopped?"},
    {"host_down", "Is its host deaf to other hosts too?", "a look at that host"},
    {"one_host", "Is only one host unheard?", "an agent on each host"},
    {"others_only_wait", "Do all others wait for it, in their usual order?", "its records"},
    {"broke_order", "Did it alone leave the order of earlier steps, or keep a lock into its wait?",
     "three steps of history, and calls that cannot run side by side"},
    {"singled_out", "Do its records, or a fault of its device, single it out?",
     "`--nccl`, or TORCH_NCCL_ENABLE_TIMING=1"}};
static_assert(std::size(kChecks) == static_cast<size_t>(Check::kSingledOut) + 1);

Explanation::Case CaseOf(const Ruling& ruling) {
  constexpr std::string_view kTruths[] = {"unknown", "no", "yes"};
  Explanation::Case one{NameOf(ruling.kind), ruling.accused};
  std::map<Truth, std::vector<std::string>> names;
  for (const auto& [check, truth, waived] : ruling.checks) {
    const CheckWords& words = kChecks[static_cast<int>(check)];
    one.answers.push_back({words.name, waived ? "waived" : kTruths[static_cast<int>(truth)],
                           words.question, truth == Truth::kUnknown ? words.settled_by : ""});
    names[truth].emplace_back(words.name);
  }
  if (ruling.yields_to) {
    one.outcome = "yielded";
    one.why = fmt::format("to a claim of kind {}", NameOf(*ruling.yields_to));
  } else if (names.contains(Truth::kNo)) {
    one.outcome = "spared";
    one.why = "by " + Join(names[Truth::kNo], ", ");
  } else if (names.contains(Truth::kUnknown)) {
    one.outcome = "suspected";
    one.why = "for want of " + Join(names[Truth::kUnknown], ", ");
  } else {
    one.outcome = "convicted";
    one.why = "by every check";
  }
  return one;
}

std::string DescribeNeeds(const Wait& wait) {
  if (wait.missing.empty())
    return wait.opaque || wait.Presumed() || wait.type >= Wait::kResource
               ? "whom it needs is unknown"
               : "all have entered";
  return fmt::format("it {} {}", wait.may_need_fewer ? "may need" : "needs", Label(wait.missing));
}

}  // namespace

Explanation Explain(const Verdict& verdict) {
  const Facts& facts = *verdict.facts;
  const Naming naming(facts.worlds);
  const RankSet living = facts.all_ranks - facts.exited - facts.unheard;
  Explanation explanation{{{"moving", facts.moving},
                           {"working", facts.working.yes - facts.moving},
                           {"idle", facts.working.no},
                           {"work unknown", living - facts.working.yes - facts.working.no},
                           {"in communication", facts.communicating.yes},
                           {"waiting for a GPU", facts.on_gpu},
                           {"computing on a GPU", facts.computing.yes},
                           {"spinning", facts.spinning},
                           {"moving data", facts.transferring},
                           {"waiting for work", facts.awaiting_work},
                           {"pausing", facts.pausing},
                           {"not joined", living - facts.joined},
                           {"stopped", facts.stopped},
                           {"exited", facts.exited},
                           {"unheard", facts.unheard},
                           {"stale", facts.stale}}};
  explanation.worlds = facts.worlds;
  std::erase_if(explanation.facts, [](const auto& fact) { return fact.second.empty(); });
  for (const Wait& wait : facts.waits.all) {
    explanation.waits.push_back(
        fmt::format("{} in {}: {}", wait.waiters.empty() ? "the job" : Label(wait.waiters),
                    wait.type == Wait::kByReports ? "a halt of its reports" : Describe(wait),
                    DescribeNeeds(wait)));
  }
  for (const Ruling& ruling : verdict.rulings) explanation.cases.push_back(CaseOf(ruling));
  return explanation;
}

}  // namespace hangscope
