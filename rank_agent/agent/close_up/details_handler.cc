// The command `details`: what a report says of a rank beyond its verdict.
#include <sys/stat.h>

#include <unistd.h>
#include <algorithm>
#include <set>

#include "rank_agent/agent/close_up/helpers.h"
#include "rank_agent/agent/collectives/rank_collectives.h"
#include "rank_agent/agent/rank_handlers.h"
#include "rank_agent/inspect/masking.h"
#include "rank_agent/inspect/process_stacks.h"
#include "rank_agent/inspect/python/python_variables.h"
#include "rank_agent/ipc/handler_names.h"
#include "schemas/base/system.h"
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

// Empty if the file cannot be read, or has changed since the rank began.
std::string TextOfLine(const LocalRank& rank, const Frame& frame) {
  constexpr size_t kMostBytes = 4 << 20;
  constexpr int64_t kClockSlackSeconds = 2;
  // A rank in a container has files of its own, which we can see for as long as it lives.
  const std::string root = ProcPath(rank.info.pid, "root/");
  const bool sees_root = !rank.info.Exited() && access(root.c_str(), X_OK) == 0;
  const std::string path = frame.file.starts_with('/')
                               ? (sees_root ? root : "") + frame.file
                               : ProcPath(rank.info.pid, "cwd/" + frame.file);
  struct stat file {};
  if (!frame.file.ends_with(".py") || frame.line <= 0 || stat(path.c_str(), &file) != 0 ||
      !S_ISREG(file.st_mode) ||
      file.st_mtime > rank.InForce().since_ns / 1'000'000'000 + kClockSlackSeconds)
    return "";
  const std::string text = ReadFile(path, kMostBytes).value_or("");
  const auto lines = Split(text, '\n');
  return frame.line > std::ssize(lines) ? "" : std::string(lines[frame.line - 1]);
}

void AddSource(const LocalRank& rank, const Stack& lines, RankDetails& details) {
  constexpr size_t kLongest = 160;
  const Masker masker(rank.info.pid);
  for (const Frame& frame : lines) {
    if (const std::string text = masker.Code(TextOfLine(rank, frame)); !text.empty())
      details.source.push_back({frame, text.substr(0, kLongest)});
  }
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
  const Masker masker(rank.info.pid);
  // A dict's key, in the name, can be a secret too.
  for (const auto& [name, value] : PlainVariables(python, threads.front(), *query.variables_of))
    details.variables[name.find('[') == name.npos ? name : masker.Text(name)] =
        masker.Value(name, value);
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

void AddNotes(const LocalRank& rank, RankDetails& details) {
  ProbeNotes notes = rank.probe->Notes();
  details.settings = std::move(notes.settings);
  details.dead_thread = std::move(notes.dead_thread);
  if (notes.printed.empty()) return;
  const Masker masker(rank.info.pid);
  // The rank has masked its messages, and source lines are held to more.
  for (const std::string_view line : Split(Trim(notes.printed), '\n')) {
    const size_t indent = line.find_first_not_of(" |");
    const bool is_source =
        indent >= 4 && indent != line.npos && !line.substr(indent).starts_with("File \"");
    details.traceback += std::string(is_source ? line.substr(0, indent) : line) +
                         (is_source ? masker.Code(line.substr(indent)) : "") + "\n";
  }
}

void AddGauges(const LocalRank& rank, const GaugeKeeper& keeper, RankDetails& details) {
  for (Gauge& gauge : keeper.All()) {
    if (gauge.IsOwn() ? gauge.slot == rank.info.slot && (gauge.Grew() || gauge.NearlyFull())
                      : gauge.NearlyFull() || (gauge.Grew() && gauge.kind != Gauge::kDisk &&
                                               2 * gauge.readings.back().used > gauge.limit))
      details.gauges.push_back(std::move(gauge));
  }
}

}  // namespace

void HandleDetails(const Work& work) {
  const auto query = Decode<DetailsQuery>(work.answer->Arguments());
  Decline(work,
          ForEachRank(work, [query, answer = work.answer, view = work.view](const LocalRank& rank) {
            const Instant deadline = Clock::now() + (answer->Deadline() - Clock::now()) * 3 / 4;
            RankDetails details{rank.number};
            if (rank.probe) AddNotes(rank, details);
            if (view->gauges != nullptr) AddGauges(rank, *view->gauges, details);
            AddFromMemory(rank, query, details);
            AddSource(rank, OwnAmong(query.lines, rank, deadline), details);
            if (query.reducers) AddReducers(rank, deadline, details);
            answer->Send({rank.number}, Encode(details));
          }));
}

}  // namespace hangscope
