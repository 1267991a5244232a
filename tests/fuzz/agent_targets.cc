#include <fcntl.h>
#include <gelf.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "rank_agent/agent/collectives/live_dump.h"
#include "rank_agent/agent/collectives/noted_transfers.h"
#include "rank_agent/agent/devices/infiniband.h"
#include "rank_agent/agent/devices/ras_answer.h"
#include "rank_agent/agent/gauges/memory_use.h"
#include "rank_agent/agent/history/beat_reader.h"
#include "rank_agent/agent/profile/profile_window.h"
#include "rank_agent/inspect/locks_and_keys.h"
#include "rank_agent/inspect/masking.h"
#include "rank_agent/inspect/native/frame_rules.h"
#include "rank_agent/inspect/native/symbol_index.h"
#include "rank_agent/inspect/proc/counters.h"
#include "rank_agent/inspect/proc/rank_claim.h"
#include "rank_agent/inspect/proc/system_call.h"
#include "rank_agent/inspect/proc/titles.h"
#include "rank_agent/inspect/python/python_lines.h"
#include "rank_agent/inspect/python/python_reader.h"
#include "rank_agent/inspect/python/python_variables.h"
#include "rank_agent/ipc/gpu_rows.h"
#include "rank_agent/ipc/nccl_ring.h"
#include "rank_agent/ipc/rows.h"
#include "rank_agent/ipc/unix_socket.h"
#include "schemas/bus/codec.h"
#include "tests/fuzz/memory_file.h"
#include "tests/fuzz/rank_image.h"
#include "tests/fuzz/targets.h"

namespace hangscope::fuzz {
namespace {

using namespace std::chrono_literals;
using Seeds = std::vector<std::string>;

template <typename... Rows>
std::string BytesOf(const Rows&... rows) {
  std::string bytes;
  (probe::AppendRows(bytes, &rows, 1), ...);
  return bytes;
}

// Has greeted with these notes, and answers one request with `reply`.
class FakeProbe {
 public:
  explicit FakeProbe(std::string_view notes, std::string_view reply = "") : notes_("") {
    if (pwrite(notes_.Descriptor(), notes.data(), notes.size(), sizeof(probe::SharedLogs)) < 0)
      throw std::bad_alloc();
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    socket_ = UniqueFd(ends[0]);
    probe::Parcel<char>::Send(ends[0], probe::kGreeting, notes_.Descriptor());
    link = std::make_shared<ProbeLink>(UniqueFd(ends[1]));
    if (reply.empty()) return;
    server_ = std::jthread([this, reply] {
      probe::AgentRequest request{};
      const UniqueFd line(probe::Parcel<probe::AgentRequest>::Receive(socket_.Get(), request, 0));
      char arguments[256];
      recv(line.Get(), arguments, sizeof(arguments), MSG_DONTWAIT);
      send(line.Get(), reply.data(), reply.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    });
  }
  ~FakeProbe() { shutdown(socket_.Get(), SHUT_RDWR); }

  std::shared_ptr<ProbeLink> link;

 private:
  MemoryFile notes_;
  UniqueFd socket_;
  std::jthread server_;
};

constexpr char kNotes[] =
    R"({"setup": "new_group", "of": "0", "begun": 1, "needs": [[0, 1]]}
{"group": "0", "rank": 0, "world_size": 2, "store": "1", "host": "h", "recording": true, "object": 8, "recorders": {"gloo": 0}, "blocking_wait": false, "loose_events": false, "began_ns": 1, "members": [[0, 1]], "description": "d"}
{"capture_began_ns": 2}
{"capture_ended_ns": 3, "collectives": {"0": 2}}
{"raised_ns": 4, "thread": 9}
{"destroyed": [8]}
{"ending_ns": 5, "signal": 0, "exceptions": [["E", "m", false]], "traceback": [["f", "a.py", 3]], "thread": 1}
)";

// The first byte says what is asked, and the rest is the probe's reply.
void RunReply(std::string_view input) {
  if (input.size() < 2) return;
  const FakeProbe fake(kNotes, input.substr(1));
  if (input[0] == 't') {
    const auto log = std::make_unique<probe::TransferLog>();
    input.remove_prefix(1);
    for (const auto& [route, time_ns] : probe::TakeRows<probe::TransferRow>(input))
      log->End(log->Begin(route, time_ns), time_ns);
    RankCollectives records;
    return AddTransfers(*log, fake.link->Notes(), records);
  }
  // A window that is over already, so that nothing sleeps.
  BrokerClock clock;
  clock.AddEcho(BrokerClock::Stamp(), WallNs(), Clock::now());
  Answer answer({.shares = {Share{}}, .timeout_ms = 60'000}, clock, std::make_shared<Wakeup>());
  const LocalRank rank{.probe = fake.link};
  const ProfileQuery query{.start_ns = WallNs() - 1'000'000'000, .duration_ns = 900'000'000};
  ProfileWindow window(rank, query, answer);
  input[0] == 'g' ? RecordGpu(window) : RecordRanges(window);
}

Seeds ReplySeeds() {
  const auto reply = [](char kind, const std::string& body) {
    return kind + BytesOf(probe::ReplyHeader{probe::ReplyStatus::kDone, body.size()}) + body;
  };
  using probe::TransferRow;
  const std::string names("a\0_Z1fv\0", 8);
  return {'t' + BytesOf(TransferRow{{0, 1, 1}, 5}, TransferRow{{0, -1, 0}, 6}),
          reply('r', BytesOf(probe::RangeTotals{2}, probe::RangeMark{1, 1, 0, true},
                             probe::RangeMark{1, 1, 1, true}) +
                         names),
          reply('g', BytesOf(probe::GpuTotals{.rows = 1, .ended_ns = INT64_MAX},
                             probe::GpuRow{.begin_ns = 1}) +
                         names)};
}

// The ring is far larger than an input, which therefore fills the head of each of its tables.
struct RingHead {
  std::array<uint64_t, 3> tickets;
  std::array<nccl::OperationSlot, 4> operations;
  std::array<nccl::CommunicatorSlot, 2> communicators;
  std::array<nccl::ApiCallSlot, 2> api_calls;
};

void RunRing(std::string_view input) {
  std::string head(input);
  head.resize(sizeof(RingHead));
  const MemoryFile file("");
  if (ftruncate(file.Descriptor(), sizeof(nccl::Ring)) != 0) throw std::bad_alloc();
  fcntl(file.Descriptor(), F_ADD_SEALS, F_SEAL_SHRINK);
  const size_t parts[][3] = {{0, sizeof(RingHead::tickets), 0},
                             {offsetof(RingHead, operations), sizeof(RingHead::operations),
                              offsetof(nccl::Ring, operations)},
                             {offsetof(RingHead, communicators), sizeof(RingHead::communicators),
                              offsetof(nccl::Ring, communicators)},
                             {offsetof(RingHead, api_calls), sizeof(RingHead::api_calls),
                              offsetof(nccl::Ring, api_calls)}};
  for (const auto& [from, size, to] : parts) {
    if (pwrite(file.Descriptor(), &head[from], size, static_cast<off_t>(to)) < 0)
      throw std::bad_alloc();
  }
  NcclRecords ring(getpid(), file.Descriptor());
  RankCollectives records;
  ring.Twins().Merge(ring.Read(), records);
  Decode<RankCollectives>(Encode(records));
}

Seeds RingSeeds() {
  RingHead head{{3, 1, 1}};
  head.communicators[1].state = nccl::CommunicatorSlot::kOpen;
  head.communicators[1].communicator.Write(1, {7, 2, 0});
  const nccl::Word functions[] = {{"AllGather"}, {"Send"}, {"Broadcast"}};
  for (uint32_t ticket = 1; ticket <= 3; ++ticket) {
    const nccl::Operation operation{
        1, ticket, ticket, 100, 1, 8, 1, 1, functions[ticket - 1], {"ncclInt32"}, {"RING"}, {"LL"}};
    head.operations[ticket].operation.Write(ticket, operation);
    head.operations[ticket].counts = {ticket, 1, ticket < 3};
    head.api_calls[1].first.Write(1, operation);
  }
  head.api_calls[1].blocking_since_ns = 1;
  return {BytesOf(head)};
}

void RunInterpreter(std::string_view input) {
  static const ProcessMemory memory(getpid());
  PythonReader reader(memory, LoadImage(input));
  for (PythonReader::Thread thread : reader.Threads()) {
    const Stack frames = reader.ReadStack(thread).frames;
    if (!frames.empty()) PlainVariables(reader, thread, frames.front());
    PolledLock(getpid(), reader, thread, frames, true);
    KeyInCall(reader, thread);
    thread.main = false;
    reader.Identify(thread);
  }
  reader.GilHolder();
  const PythonReader::Scope scope{.variables = {{"self", memory.Word(kImageSubject)}}};
  for (const auto& [name, object] : Reachable(reader.Objects(), scope, 2))
    reader.Objects().PlainValue(object);
}

Seeds InterpreterSeeds() {
  Seeds seeds;
  for (int version = 10; version <= 15; ++version) seeds.push_back(InterpreterImage(version));
  return seeds;
}

void RunLiveRecorder(std::string_view input) {
  static const ProcessMemory memory(getpid());
  PythonReader python(memory, LoadImage(input));
  std::string notes = kNotes;
  const std::string_view unknown = R"("gloo": 0)";
  notes.replace(notes.find(unknown), unknown.size(), fmt::format(R"("gloo": {})", kImageSubject));
  const FakeProbe fake(notes);
  const auto read_notes = [&] { return fake.link->Notes(); };
  read_notes();  // They name the recorder.
  const auto recorder = fake.link->Recorders().at("gloo").get();
  fake.link->Progress();
  RankCollectives records;
  AddLiveDump(*recorder, read_notes, &python, Clock::now(), records);
  BeatReader beats;
  beats.Read(*fake.link);
  beats.AnyPending(*fake.link);
}

Seeds LiveRecorderSeeds() {
  Seeds seeds;
  for (const auto& layout : torch_layout::kLayouts) seeds.push_back(RecorderImage(layout));
  return seeds;
}

void RunElf(std::string_view input) {
  constexpr uint64_t kCodeBytes = 96;
  elf_version(EV_CURRENT);
  std::string image(input);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_memory(image.data(), image.size()), elf_end);
  if (!elf) return;
  FindVariable(elf.get(), "_ZN5small", "counterE");
  const uint64_t start = FindExported(elf.get(), "_ZN5small5TwiceEPFivE").value_or(0);
  SymbolIndex symbols(elf.get());
  const FrameRulesReader reader(elf.get());
  Registers registers;
  registers.values.fill(4096);
  for (uint64_t offset = 0; offset < kCodeBytes; offset += 3) {
    symbols.At(start + offset, true);
    if (const auto rules = reader.At(start + offset))
      rules->Caller(registers, [](uint64_t address) { return address; });
  }
}

void RunLineTable(std::string_view input) {
  for (const int64_t instruction : {-1, 0, 7, 1 << 20}) {
    LineInPython310(input, 1, instruction);
    LineSincePython311(input, 1, instruction);
  }
}

// Each line is a file of one port. They are read at the start, and again in reverse order.
void ReadPort(std::string_view text) {
  namespace fs = std::filesystem;
  constexpr const char* kFiles[] = {"state", "rate", "counters/symbol_error",
                                    "counters/port_xmit_data"};
  const fs::path folder = fs::temp_directory_path() / fmt::format("fuzzed-ports-{}", getpid());
  const fs::path port = folder / "mlx5_0/ports/1";
  fs::create_directories(port / "counters");
  auto lines = Split(text, '\n');
  const auto write = [&] {
    for (size_t i = 0; i < lines.size() && i < std::size(kFiles); ++i)
      std::ofstream(port / kFiles[i]) << lines[i];
  };
  write();
  PortMonitor monitor(folder);
  std::ranges::reverse(lines);
  write();
  monitor.Read({});
  fs::remove_all(folder);
}

// Each line is a word of a command line, or a variable.
void ReadCommand(std::string_view text) {
  std::vector<std::string> command;
  Environment environment;
  for (const std::string_view line : Split(text, '\n')) {
    command.emplace_back(line);
    environment.emplace(Split(line, '=').front(), Split(line, '=').back());
  }
  ClaimOf(environment);
  IsWrapper(command.front(), command);
  TitleOf(command, IsPython(command.front()));
  const Masker masker(environment);
  for (const std::string& word : command) {
    masker.Code(word);
    masker.Value(command.front(), word);
  }
}

// The first byte says whose text the rest is.
void RunHostText(std::string_view input) {
  if (input.empty()) return;
  const std::string text(input.substr(1));
  if (input[0] == 'r') ParseRasAnswer(text);
  if (input[0] == 'i') ReadPort(text);
  if (input[0] == 'c') ReadCommand(text);
  if (input[0] != 'p') return;
  ProcessStat::Parse(text);
  Mapping::Parse(text);
  if (const auto call = SystemCall::Parse(text)) call->Name();
  CounterIn(text, "MemTotal");
  MemoryCgroupsIn(text);
}

Seeds HostTextSeeds() {
  constexpr char kStat[] =
      "p7 (a) b) S 1 7 7 0 -1 4194372 90 0 1 0 5 2 0 0 20 0 3 0 811 9 220 18446744073709551615 1 2 "
      "3 0 0 0 0 0 0 0 0 0 17 1 0 0 0 0 0 4 5 6 7 8 9 10 256\n";
  constexpr char kSecrets[] =
      "cray::Trainer.step\nHF_TOKEN=plainwords\n'a/plainwords/hf_AbCdEf'\n"
      R"(f('plainwords', "a\"b")  # c)";
  return {kStat,
          "p7f10-7f20 r-xp 00026000 fe:01 1837   /usr/lib/libc.so.6 (deleted)",
          "p202 0x7f10 0x80 0x2 0x0 0x0 0x0 0x7ffe 0x7f20\n",
          "pMemFree: 1 kB\nMemTotal:   8 kB\n",
          "p4:memory:/slurm/job_1\n0::/../a\n",
          "i4: ACTIVE\n400 Gb/sec (4X NDR)\n7\n100\n350\n65535\n100 Gb/sec (1X NDR)\n1: DOWN",
          "cpython3\n-X\ndev\n-m\ntorch.distributed.run\nRANK=1\nWORLD_SIZE=2\nSLURM_PROCID=0",
          kSecrets,
          R"(r{"communicators": [{"hash": "0xabc",
"ranks": [{"host": "h", "pid": 7, "collective_counts": {"AllReduce": 8},
           "status": {"async_error": 7, "destroy_flag": false, "finalize_called": false}}],
"missing_ranks": [{"host": "h", "pid": 8, "status": {"unresponsive": true}}]}]})"};
}

}  // namespace

std::vector<Target> AgentTargets() {
  return {{"probe_notes", [](std::string_view input) { FakeProbe(input).link->Notes(); },
           [] { return Seeds{kNotes}; }},
          {"probe_reply", RunReply, ReplySeeds},
          {"nccl_ring", RunRing, RingSeeds},
          {"interpreter", RunInterpreter, InterpreterSeeds},
          {"live_recorder", RunLiveRecorder, LiveRecorderSeeds},
          {"host_text", RunHostText, HostTextSeeds},
          {"elf", RunElf, [] { return Seeds{ReadFile(SMALL_LIBRARY, 1 << 20).value()}; }},
          {"line_table", RunLineTable,
           [] { return Seeds{"\x80\x01\xd8\x04\x05\xf0\x43\x01\x01\x09\x0a\xe8\x02"}; }}};
}

}  // namespace hangscope::fuzz
