#include <fcntl.h>

#include <thread>

#include "rank_agent/agent/collectives/noted_transfers.h"
#include "rank_agent/agent/profile/profile_window.h"
#include "rank_agent/inspect/python/python_lines.h"
#include "rank_agent/inspect/python/python_reader.h"
#include "rank_agent/ipc/gpu_rows.h"
#include "rank_agent/ipc/nccl_ring.h"
#include "rank_agent/ipc/rows.h"
#include "rank_agent/ipc/unix_socket.h"
#include "schemas/bus/codec.h"
#include "tests/fuzz/memory_file.h"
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
      probe::DumpRequest request{};
      const UniqueFd line(probe::Parcel<probe::DumpRequest>::Receive(socket_.Get(), request, 0));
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
    return kind + BytesOf(probe::DumpHeader{probe::DumpStatus::kDone, body.size()}) + body;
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

// An interpreter's memory, at a fixed place so that an input can hold pointers into itself. Its
// first byte chooses the version.
constexpr uint64_t kArena = 0x2000'0000;
constexpr size_t kArenaBytes = 8192;
constexpr uint64_t kCodeType = 0xc0de;

PythonRuntime Load(std::string_view input) {
  static void* arena = mmap(reinterpret_cast<void*>(kArena), kArenaBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (arena == MAP_FAILED) throw std::bad_alloc();
  std::memset(arena, 0, kArenaBytes);
  input.copy(static_cast<char*>(arena), kArenaBytes);
  return {kArena, kCodeType, 10 + *static_cast<uint8_t*>(arena) % 6};
}

void RunInterpreter(std::string_view input) {
  static const ProcessMemory memory(getpid());
  PythonReader reader(memory, Load(input));
  for (PythonReader::Thread thread : reader.Threads()) {
    reader.ReadStack(thread);
    thread.main = false;
    reader.Identify(thread);
  }
  reader.GilHolder();
}

std::string InterpreterOf(int version) {
  constexpr size_t kInterpreter = 1024, kThread = 2560, kCFrame = 3072, kFrame = 3584, kCode = 4096,
                   kText = 4608, kLines = 5120;
  std::string bytes(5632, '\0');
  const auto put = [&](size_t at, uint64_t word) { std::memcpy(&bytes[at], &word, sizeof(word)); };
  // From 3.13 the interpreter lists its offsets. Any that keep a structure's members apart will do.
  for (size_t at = 24; version >= 13 && at < 768; at += 8) put(at, at == 40 ? 800 : 16 + at % 248);
  if (version >= 13)
    put(std::array{360, 408, 472}[version - 13], 8);  // An object's type comes early.
  bytes[0] = static_cast<char>(version - 10);
  const PythonLayout layout = LayoutOf(Load(bytes), ProcessMemory(getpid()));
  put(layout.runtime_interpreters, kArena + kInterpreter);
  put(kInterpreter + layout.interpreter_threads, kArena + kThread);
  put(kThread + layout.thread_frame, kArena + (layout.cframe_frame ? kCFrame : kFrame));
  put(kCFrame + layout.cframe_frame.value_or(0), kArena + kFrame);
  put(kFrame + layout.frame_code, kArena + kCode);
  put(kFrame + layout.frame_locals, kArena + kInterpreter);
  put(kCode + layout.object_type, kCodeType);
  for (const size_t text : {layout.code_name, layout.code_file}) put(kCode + text, kArena + kText);
  put(kCode + layout.code_lines, kArena + kLines);
  put(kLines + layout.bytes_size, 16);
  put(kText + layout.text_length, 10);
  put(kText + layout.text_state, (1 | 8 | 16) << layout.text_kind_shift);
  return bytes.replace(kText + layout.text_ascii_data, 10, "_bootstrap");
}

Seeds InterpreterSeeds() {
  Seeds seeds;
  for (int version = 10; version <= 15; ++version) seeds.push_back(InterpreterOf(version));
  return seeds;
}

void RunLineTable(std::string_view input) {
  for (const int64_t instruction : {-1, 0, 7, 1 << 20}) {
    LineInPython310(input, 1, instruction);
    LineSincePython311(input, 1, instruction);
  }
}

}  // namespace

std::vector<Target> AgentTargets() {
  return {{"probe_notes", [](std::string_view input) { FakeProbe(input).link->Notes(); },
           [] { return Seeds{kNotes}; }},
          {"probe_reply", RunReply, ReplySeeds},
          {"nccl_ring", RunRing, RingSeeds},
          {"interpreter", RunInterpreter, InterpreterSeeds},
          {"line_table", RunLineTable,
           [] { return Seeds{"\x80\x01\xd8\x04\x05\xf0\x43\x01\x01\x09\x0a\xe8\x02"}; }}};
}

}  // namespace hangscope::fuzz
