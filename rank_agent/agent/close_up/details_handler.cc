// The command `details`: what a report says of a rank beyond its verdict.
#include <algorithm>
#include <set>

#include "rank_agent/agent/close_up/helpers.h"
#include "rank_agent/agent/close_up/source_text.h"
#include "rank_agent/agent/collectives/rank_collectives.h"
#include "rank_agent/agent/rank_handlers.h"
#include "rank_agent/inspect/process_stacks.h"
#include "rank_agent/inspect/python/python_variables.h"
#include "rank_agent/ipc/handler_names.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"

namespace hangscope {
namespace {

// So that a request can never make us read a file, or a line, that the rank does not run.
Stack OwnAmong(const Stack& lines, const LocalRank& rank, Instant deadline) {
  std::set<Frame> own(rank.traceback.begin(), rank.traceback.end());
  const auto is_own = [&](const Frame& frame) { return own.contains(frame); };
  try {
    const StacksQuery query{.all_threads = true};
    RequireLiving(rank);
    std::vector<StackGroup> groups = ProcessStacks(rank.info.pid).Read(query, rank.number);
    AddHelpers(rank, query, groups);
    for (const StackGroup& group : groups) own.insert(group.frames.begin(), group.frames.end());
    if (!std::ranges::all_of(lines, is_own)) {
      const RankCollectives records = ReadCollectives(rank, true, deadline);
      for (const Stack& site : records.sites) own.insert(site.begin(), site.end());
      own.insert(records.raising.traceback.begin(), records.raising.traceback.end());
    }
  } catch (const Error&) {
    // Those so far will do.
  }
  Stack found;
  std::ranges::copy_if(lines, std::back_inserter(found), is_own);
  return found;
}

// By when it had surely read its files. Before it joins a group, it may still be importing.
int64_t ReadByNs(const LocalRank& rank) {
  constexpr int64_t kClockSlackNs = 2'000'000'000;
  return rank.InForce().since_ns + kClockSlackNs;
}

void AddFromMemory(const LocalRank& rank, const DetailsQuery& query, RankDetails& details) try {
  constexpr std::string_view kDriver = "libcuda.so.";
  RequireLiving(rank);
  const ProcessView process(rank.info.pid);
  for (const Mapping& mapping : process.Mappings()) {
    if (const std::string_view name = BaseName(mapping.path); name.starts_with(kDriver))
      details.settings["the GPU driver"] = name.substr(kDriver.size());
  }
  if (!query.variables_of) return;
  PythonReader python(process);
  const auto threads = python.Threads();
  if (threads.empty()) return;
  for (const auto& [name, value] : PlainVariables(python, threads.front(), *query.variables_of)) {
    // A dict's key can be a secret too. Its quotes, and the name, tell that of the value.
    const std::string masked = WithoutSecrets(fmt::format("{}\n{}", name, value));
    const size_t cut = masked.find('\n');
    if (cut != masked.npos) details.variables[masked.substr(0, cut)] = masked.substr(cut + 1);
  }
} catch (const Error&) {
  // The rest stands without them.
}

// The answer is the counts of forward and backward passes, and then a parameter's name on each
// line.
void AddReducers(const LocalRank& rank, Instant deadline, RankDetails& details) try {
  constexpr size_t kMostBytes = 64 << 10;
  const auto answer = CallHandler(rank, probe::kReducersHandler, {}, deadline, kMostBytes);
  if (!answer) return;
  const auto lines = Split(*answer, '\n');
  if (lines.size() < 2) return;
  details.forward_passes = ParseInteger(lines[0]).value_or(0);
  details.backward_passes = ParseInteger(lines[1]).value_or(0);
  details.without_gradient.assign(lines.begin() + 2, lines.end());
} catch (const Error&) {
  // It needs the GIL, which a hung rank may keep.
}

}  // namespace

void HandleDetails(const Work& work) {
  const auto query = Decode<DetailsQuery>(work.answer->Arguments());
  Decline(work, ForEachRank(work, [query, answer = work.answer](const LocalRank& rank) {
            const Instant deadline = Clock::now() + (answer->Deadline() - Clock::now()) * 3 / 4;
            RankDetails details{rank.number};
            if (rank.probe) details.settings = rank.probe->Notes().settings;
            AddFromMemory(rank, query, details);
            for (const Frame& frame : OwnAmong(query.lines, rank, deadline)) {
              if (auto text = TextOfLine(rank.info.pid, frame, ReadByNs(rank)); !text.empty())
                details.source.push_back({frame, std::move(text)});
            }
            if (query.reducers) AddReducers(rank, deadline, details);
            answer->Send({rank.number}, Encode(details));
          }));
}

}  // namespace hangscope
