#include <nlohmann/json.hpp>
#include <numeric>

#include "broker/server/broker.h"
#include "collector/gather/files/gzip.h"
#include "collector/gather/files/saved_dumps.h"
#include "collector/gather/live/job_roster.h"
#include "collector/gather/logs/saved_logs.h"
#include "collector/report/profile_report.h"
#include "schemas/base/compression.h"
#include "schemas/base/error.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"
#include "schemas/dumps/dump_writer.h"
#include "schemas/dumps/json_dump.h"
#include "schemas/dumps/pickle.h"
#include "schemas/dumps/recorder_dump.h"
#include "schemas/snapshot/snapshot_file.h"
#include "schemas/summary/operations.h"
#include "tests/collector/simulated_snapshot.h"
#include "tests/fuzz/memory_file.h"
#include "tests/fuzz/render.h"
#include "tests/fuzz/targets.h"

namespace hangscope::fuzz {
namespace {

using namespace std::chrono_literals;
using simulator::Fault;
using simulator::Simulation;

constexpr std::string_view kNextMessage = "\xc1\xc1";

RankCollectives SomeRecords(Rank rank = 1) {
  return Simulated(Fault::kAbsent).RecordsOf(rank, {.call_sites = true}, simulator::kStartNs);
}

Hello HelloOf(const std::string& agent) {
  return {.role = "agent",
          .release = std::string(Version()),
          .job = "job",
          .agent = agent,
          .host = "node-" + agent,
          .on_brokers_host = agent == "a",
          .standby = agent == "a" ? "" : "node-b:1"};
}

// Peers 1 and 2 have joined as agents and 3 as a collector. Each message's first byte says who
// sends it.
void RunBroker(std::string_view input) {
  struct Sink : Peers {
    bool Send(PeerId, const Message& message) override { return !EncodeMessage(message).empty(); }
  } peers;
  Broker broker(peers, {.job = "job", .run = "run"});
  Instant now;
  broker.OnMessage(1, EncodeMessage(HelloOf("a")), now);
  broker.OnMessage(2, EncodeMessage(HelloOf("b")), now);
  broker.OnMessage(3, EncodeMessage(Hello{"collector", std::string(Version())}), now);
  while (!input.empty()) {
    const std::string_view item = input.substr(0, input.find(kNextMessage));
    input.remove_prefix(std::min(input.size(), item.size() + kNextMessage.size()));
    if (item.size() == 1) broker.OnDisconnect(1 + (item[0] & 3));
    if (item.size() > 1) broker.OnMessage(1 + (item[0] & 3), item.substr(1), now);
    broker.OnTime(now += 700ms);
  }
}

std::vector<std::string> BrokerSeeds() {
  const std::pair<char, Message> exchange[] = {
      {2, RosterQuery{.wait = true}},
      {2, Request{1, "stacks", {"x"}, {{1, {{7, 0}}}, {2, {{7, 1}}}}, 5000}},
      {0, Reply{.id = 1, .data = {"abc"}, .answered = RankSet{0}, .done = true}},
      {1, Reply{.id = 1, .unanswered = {{{1}, Reason::Other("why")}}, .starved = true}},
      {2, Credit{1, 3}},
      {1, Heartbeat{.report = Report{{"status"}}, .urgent = true}},
      {3, HelloOf("a")},
      {2, RosterQuery{}},
      {2, Cancel{1}}};
  std::string seed;
  for (const auto& [sender, message] : exchange)
    (seed += sender + EncodeMessage(message)) += kNextMessage;
  return {seed + '\1'};
}

// Two agents say the same, and one of them has gone.
void RunStatus(std::string_view input) {
  const Report report{{std::string(input)}};
  JobRoster roster;
  roster.Apply({.version = 1,
                .agents = {{.id = 1, .report = report},
                           {.id = 2, .hearing = Hearing::kSilent, .report = report}}});
  roster.TakePulse();
  roster.PlanFor({});
  roster.SharesOfAll();
}

std::vector<std::string> StatusSeeds() {
  const Simulation simulation = Simulated(Fault::kFailed);
  return {Encode(AgentStatus{{simulation.InfoOf(1), simulation.InfoOf(2)}})};
}

void RenderDump(const PlainData& data, Value dump) {
  RankCollectives records;
  AddRecorderDump(data, dump, {}, records);
  Render({.world_size = 4, .looks = {{.collectives = {records}}}});
}

void RunPickle(std::string_view input) {
  PlainData data;
  RenderDump(data, ReadPickle(input, data));
}

void RunJsonDump(std::string_view input) {
  PlainData data;
  JsonReader reader;
  RenderDump(data, reader.Read(input, data));
}

constexpr char kJsonDump[] =
    R"({"version": "2.10", "pg_config": {"0": {"name": "0", "desc": "default_pg", "ranks": "[0, 1]"}},
"pg_status": {"0": {"last_enqueued_collective": "2", "last_completed_collective": "1"}}, "entries": [
{"pg_id": 0, "process_group": ["0", "default_pg"], "collective_seq_id": 1, "p2p_seq_id": 0, "profiling_name": "nccl:all_reduce",
 "time_created_ns": 5, "input_sizes": [[4]], "input_dtypes": ["Float"], "state": "completed", "retired": true, "is_p2p": false},
{"pg_id": 0, "process_group": ["0", "default_pg"], "collective_seq_id": 1, "p2p_seq_id": 1, "profiling_name": "nccl:send 0->1",
 "time_created_ns": 9, "state": "scheduled", "is_p2p": true, "frames": [{"name": "f", "filename": "a.py", "line": 3}]}]})";

StepHistory SlowedHistory(Rank rank) {
  constexpr int64_t kSpanNs = 6'000'000'000;
  StepHistory history{.rank = rank, .step = 500};
  history.recent = {{{Phase::kInput, Spot::kRunning, {"load", "train.py", 3}},
                     {Phase::kBackward, Spot::kWaiting}},
                    {{simulator::kStartNs, 0.2F, 1}}};
  for (int64_t i = 0; i < 12; ++i) {
    const int64_t begin_ns = simulator::kStartNs + i * kSpanNs;
    history.spans.push_back(
        {begin_ns, begin_ns + kSpanNs, 1, i < 5 ? 60 : 30, 6, 0, 0, {{0, 5}, {1, 1}}});
  }
  history.taken_ns = history.last_round_ns = history.spans.back().end_ns;
  return history;
}

std::vector<std::string> SnapshotSeeds() {
  std::vector<std::string> seeds;
  for (const Fault fault : {Fault::kAbsent, Fault::kMismatch, Fault::kCycle, Fault::kExited,
                            Fault::kNeverJoined, Fault::kStraggler})
    seeds.push_back(Encode(simulator::LiveSnapshot(Simulated(fault))));
  Snapshot strided = simulator::SavedSnapshot(Simulated(Fault::kStalled));
  strided.looks[0].collectives[0].groups[0].members = {0, 2};
  seeds.push_back(Encode(strided));
  Snapshot slowed = simulator::LiveSnapshot(Simulated(Fault::kNone));
  slowed.steps = {SlowedHistory(0), SlowedHistory(1)};
  seeds.push_back(Encode(slowed));
  return seeds;
}

void RunLog(std::string_view input) {
  const MemoryFile file(input);
  Snapshot snapshot{.looks = {Look()}};
  std::vector<std::string> notes;
  AddLogs({{file.Path(), true}}, snapshot, notes);
  Render(snapshot);
}

std::vector<std::string> LogSeeds() {
  const auto timeout = [](Rank rank, Rank in_group, std::string_view group) {
    return fmt::format(
        "[rank{0}]:[E] [Rank {1}] Watchdog caught timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, "
        "NumelIn=1)\n"
        "[rank{0}]:[E] [PG ID 0 PG GUID {2} Rank {1}] last enqueued work: 7\n",
        rank, in_group, group);
  };
  const std::string traceback =
      "Traceback (most recent call last):\n  File \"a.py\", line 3, in <module>\n    f()\n";
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): a log has several lines.
  return {
      timeout(0, 0, "0(default_pg)") + timeout(1, 0, "2(a)") + timeout(5, 2, "2(a)") +
          timeout(3, 0, "3(b)") + timeout(7, 2, "3(b)") +
          "[rank2]: dump signal Last enqueued NCCL work: 6, last completed NCCL work: 6.\n",
      "-- Process 1 terminated with the following error:\n" + traceback +
          "KeyError: 1\nDuring handling of the above\n" + traceback +
          "a.CheckpointException: ranks:dict_keys([0])\n",
      "1: [default0]:[rank2]: what():  gloo\n1: W 1.2 7 a] Sending process 9 closing signal\n"
      "1: E 1.2 7 a] failed (exitcode: -6) local_rank: 0 (pid: 8)\n1:   host      : b\n"
      "1:   rank      : 2 (local_rank: 0)\n1:   exitcode  : -9 (pid: 8)\n",
      "1: b:1:2 [0] NCCL WARN NET/IB : port error\n1: b:1:2 [0] NCCL WARN NET/IB : Got "
      "completion\n0: what():  NCCL\n"
      "srun: error: b: tasks 0-1: Aborted\n*** JOB 1 ON a CANCELLED AT 1 DUE TO PREEMPTION ***\n",
      "\x1b[31m2027-01-04T09:15:02Z [pod/a/b] 9%\r[rank1]: what():  https://a:b@c/?token=d\r\n"
      "Jan  4 09:15:02 a-1  | [rank0]: [TC] Operation timed out after 5 ms\n"
      "[2027-01-04 09:15:02] exits with return code = -9\n",
      "(A pid=7, ip=b) what():  x\nException ignored in\n" + traceback + "OSError: 1\n" +
          traceback +
          "ray.RayTaskError(KeyError): ray::A.f() (pid=7, ip=b)\n  File \"b.py\", line 1, in f\n"
          "KeyError: 1\n" +
          traceback + "ray.ActorDiedError: died\n\tclass_name: A\n\tpid: 7\n" +
          "[Rank 1 Error Snippet]:\n" + traceback + "RuntimeError: Timed out waiting\n",
      "E 1.2 7 a] failed (exitcode: 1) local_rank: 0 (pid: 8)\ndeath signal\n" +
          std::string(100, '\n') +
          "Traceback (most recent call last):\n  File \"a.py\", line 3, in main\nKeyError: 1\n"
          "E 1.2 7 a] failed (exitcode: 1) local_rank: 1 (pid: 9)\n  host      : b\n"
          "  rank      : 1 (local_rank: 1)\n  exitcode  : 1 (pid: 9)\n",
      traceback +
          "a.ProcessExitedException: process 1 terminated with signal SIGKILL\n"
          "oom_kill event\nsrun: error: b: task 0: Out Of Memory\nsrun: error: Node failure on "
          "c\n"};
  // NOLINTEND(bugprone-suspicious-missing-comma)
}

std::string Gzip(std::string_view bytes) {
  std::string packed;
  const ByteSink sink = Gzipped([&](std::string_view piece) { packed += piece; });
  sink(bytes);
  sink("");
  return packed;
}

using Members = std::vector<std::pair<std::string, std::string>>;  // names and contents

// No sum covers its contents, so damage to those gets past the unpacking.
std::string Tar(const Members& members) {
  constexpr size_t kBlock = 512;
  std::string bytes;
  for (const auto& [name, content] : members) {
    // The name; the mode, owner and group; the size; the time; room for the sum; the type.
    std::string header = name + std::string(100 - name.size(), '\0');
    header += fmt::format("{:024}{:012o}{:012}{:8}0", 0, content.size(), 0, "");
    header.replace(148, 7, fmt::format("{:07o}", std::accumulate(header.begin(), header.end(), 0)));
    for (const std::string& part : {header, content})
      bytes += part + std::string(-part.size() % kBlock, '\0');
  }
  return bytes + std::string(2 * kBlock, '\0');
}

// No sum covers its names. It has no index, which a reader of streams does not need.
std::string Zip(const Members& members) {
  std::string bytes;
  for (const auto& [name, content] : members) {
    const std::string gzip = Gzip(content);
    const std::string sum_and_size = gzip.substr(gzip.size() - 8);
    bytes += "PK\3\4" + std::string(10, '\0') + sum_and_size + sum_and_size.substr(4) +
             static_cast<char>(name.size()) + std::string(3, '\0');
    bytes += name + content;
  }
  return bytes + "PK\5\6" + std::string(18, '\0');
}

void RunArchive(std::string_view input) {
  const MemoryFile file(input);
  Render(LoadEvidence({file.Path()}).snapshot);
}

std::vector<std::string> ArchiveSeeds() {
  const auto dump = [](Rank rank, int64_t age_seconds = 0) {
    RankCollectives records = SomeRecords(rank);
    for (CollectiveRecord& record : records.records) MoveBack(record, age_seconds * 1'000'000'000);
    return WriteRecorderPickle(records);
  };
  std::string utf16 = "\xff\xfe";
  for (const char letter : std::string_view(kJsonDump)) utf16 += {letter, '\0'};
  const std::vector<std::string> logs = LogSeeds();
  const std::string host = Tar({{"./trace_3", dump(3)}});
  return {
      Zip({{"node0/trace_0_41", dump(0)},
           {"node0/trace_1_42 (1).gz", Gzip(dump(1))},
           {"node1/trace_2_43", ""},
           {"node1/trace_3_44", dump(3, 3600)}}),
      Zip({{"rank1/a.json", kJsonDump}, {"rank2/a.json", kJsonDump}}),
      Tar({{"rank_0", dump(0)},
           {"old/rank_0", dump(0, 3600)},
           {"rank_2", dump(2, 7200)},
           {"copy/rank_0", dump(0)},
           {"job.log", logs[0]}}),
      Tar({{"trace_0", dump(0)}, {"host.tar.gz", Gzip(host)}}),
      Tar({{"rank_0.json", utf16}}),
      Zip({{"0", dump(0)}, {"1", dump(1, 3600)}, {"2", dump(2)}, {"3", dump(3)}}),
      Zip({{"a/snapshot", WriteSnapshotFile(simulator::SavedSnapshot(Simulated(Fault::kAbsent)))}}),
      Zip({{"slurm-1.out", logs[3]},
           {"slurm-2.out", logs[2]},
           {"attempt_1/0/stderr.log", logs[1]}}),
      Gzip(logs[0]) + Gzip(logs[2])};
}

void RenderProfile(ClusterProfile& profile) {
  const ProfileReport report = Conclude(profile);
  RequirePlain(ProfileText(report));
  RequireJson(ProfileJson(report));
  std::string trace;
  profile.Write(report.summary.ranks, [&](std::string_view piece) { trace += piece; });
  try {
    std::ignore = nlohmann::json::parse(trace);
  } catch (const nlohmann::json::out_of_range&) {
    // JSON allows a number that no double can hold.
  }
}

void RunProfile(std::string_view input) {
  const auto one = Decode<RankProfile>(input);
  if (one.rank > kLargestWorld) return;
  ClusterProfile profile;
  profile.Add(one, {.start_ns = simulator::kStartNs, .duration_ns = 1000, .timeline = true});
  RenderProfile(profile);
}

std::vector<std::string> ProfileSeeds() {
  RankProfile profile{.rank = 1, .host = "node-a"};
  profile.frames = {{"main", "train.py", 3}, {"step", "train.py", 9}};
  profile.nodes = {{kNoNode, 0}, {0, 1}};
  profile.threads = {{1, "main", true, {{0, 0}, {100, 1}, {1000, kNoNode}}}};
  profile.samples = 3;
  profile.collectives = SomeRecords();
  profile.names = {"name"};
  profile.labels = {{0, 0}};
  profile.ranges = {{1, 0, 10, 20}};
  profile.usage = {{0, 0, 1}, {50, 40, 2}};
  profile.gpu = {{.begin_ns = 5, .end_ns = 9}};
  return {Encode(profile)};
}

void RunTrace(std::string_view input) {
  const MemoryFile file(input);
  ClusterProfile all;
  if (AddTraceFiles({file.Path()}, {}, all).world_size > kLargestWorld) return;
  ClusterProfile first_ranks;
  AddTraceFiles({file.Path()}, RankSet::FirstN(kLargestWorld), first_ranks);
  RenderProfile(first_ranks);
}

constexpr char kTrace[] = R"({"distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 2,
"pg_config": [{"pg_name": "0", "pg_desc": "default_pg", "pg_size": 2, "ranks": [0, 1]}]}, "baseTimeNanoseconds": 1000, "traceEvents": [
{"ph": "X", "cat": "cpu_op", "name": "aten::mm \"a\"", "pid": 7, "tid": 7, "ts": 10.5, "dur": 3, "args": {"External id": 1}},
{"ph": "s", "id": 4, "pid": 7, "tid": 7, "ts": 11, "cat": "ac2g", "name": "ac2g"},
{"ph": "f", "id": 4, "pid": 0, "tid": 20, "ts": 12, "cat": "ac2g", "name": "ac2g", "bp": "e"},
{"ph": "X", "cat": "kernel", "name": "ncclDevKernel_AllReduce", "pid": 0, "tid": 20, "ts": 12, "dur": 8.25, "args": {"device": 0, "stream": 20,
 "Collective name": "allreduce", "In msg nelems": 4, "dtype": "Float", "Process Group Name": "0", "Process Group Ranks": "[0, 1]"}},
{"ph": "M", "name": "thread_name", "pid": 7, "tid": 7, "args": {"name": "python"}}]})";

std::vector<std::string> TraceSeeds() {
  // These say nothing of their job, and each ends in events that are broken.
  const auto of_gloo = [](int64_t start_us, int wait_us) {
    return fmt::format(
        R"([{{"ph": "X", "name": "ProfilerStep#1", "pid": "7", "tid": 7.0, "ts": {0}, "dur": 1e2}},
{{"ph": "X", "name": "forward", "cat": "python_function", "pid": 7, "tid": 7, "ts": {0}, "dur": 5, "args": {{"a": [true]}}}},
{{"ph": "X", "name": "gloo:all_reduce", "pid": 7, "tid": 8, "ts": {1}, "dur": {2}}},
{{"ph": "X", "name": "a"}}b", "ts": 1}}, {{"ph": "X", "name": "a"b"}}, {{"ph": "X", "ts": x}}])",
        start_us, start_us + 90 - wait_us, wait_us);
  };
  constexpr int64_t kStartUs = simulator::kStartNs / 1000;
  const std::string ours = std::string(TraceWriter::kOpening) + R"(0, "traceEvents":)";
  return {kTrace, of_gloo(0, 2),
          Tar({{"0.json", of_gloo(kStartUs, 2)},
               {"1.json", of_gloo(kStartUs - 5'000'000, 80)},
               {"old/1.json", of_gloo(kStartUs - 900'000'000, 80)}}),
          Zip({{"rank_0.json", ours + of_gloo(0, 2) + "}"}, {"rank_1.json", ""}})};
}

}  // namespace

std::vector<Target> CollectorTargets() {
  using Seeds = std::vector<std::string>;
  return {
      {"bus", RunBroker, BrokerSeeds},
      {"status", RunStatus, StatusSeeds},
      {"pickle", RunPickle, [] { return Seeds{WriteRecorderPickle(SomeRecords())}; }},
      {"json_dump", RunJsonDump, [] { return Seeds{kJsonDump}; }},
      {"snapshot", [](std::string_view input) { Render(Decode<Snapshot>(input)); }, SnapshotSeeds},
      {"snapshot_file", [](std::string_view input) { Render(ReadSnapshotFile(input)); },
       [] {
         return Seeds{WriteSnapshotFile(simulator::SavedSnapshot(Simulated(Fault::kAbsent)))};
       }},
      {"log", RunLog, LogSeeds},
      {"archive", RunArchive, ArchiveSeeds},
      {"profile", RunProfile, ProfileSeeds},
      {"trace", RunTrace, TraceSeeds}};
}

}  // namespace hangscope::fuzz
