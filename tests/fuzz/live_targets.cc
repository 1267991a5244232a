#include <nlohmann/json.hpp>

#include "collector/gather/live/look_gatherer.h"
#include "collector/report/handler_report.h"
#include "collector/web/gate.h"
#include "collector/web/recorder_json.h"
#include "schemas/base/compression.h"
#include "schemas/base/text.h"
#include "schemas/bus/codec.h"
#include "schemas/bus/look_packer.h"
#include "tests/collector/simulated_snapshot.h"
#include "tests/fuzz/render.h"
#include "tests/fuzz/targets.h"

namespace hangscope::fuzz {
namespace {

using simulator::Fault;
using Seeds = std::vector<std::string>;

constexpr Rank kRanks = 4;

// Its pieces are not compressed, so that damage reaches what they hold.
void RunLook(std::string_view input) {
  auto answer = Decode<LookAnswer>(input);
  for (Piece& piece : answer.pieces) {
    if (piece.bytes) piece.bytes->value = Compress(piece.bytes->value);
  }
  const RankSet ranks = RankSet::FirstN(kRanks);
  LookGatherer gatherer(kRanks, {}, 0);
  gatherer.Add(ranks, Encode(answer));
  GatheredLook gathered = std::move(gatherer).Finish({}, ranks);
  for (const RankCollectives& records : gathered.records.answers)
    RequireJson(RecorderJson(records));
  Render({.world_size = kRanks,
          .looks = {{.stacks = gathered.stacks.answers.groups,
                     .summary = gathered.summary,
                     .collectives = gathered.records.answers}}});
}

Seeds LookSeeds() {
  Seeds seeds;
  for (const Fault fault : {Fault::kAbsent, Fault::kMismatch, Fault::kCycle}) {
    const Look look = simulator::LiveSnapshot(Simulated(fault)).looks.back();
    LookPacker packer({});
    packer.AddRecords({look.collectives}, {.depth = DepthFor(kRanks), .records = seeds.empty()});
    packer.AddStacks({{look.stacks}});
    auto answer = Decode<LookAnswer>(std::move(packer).Finish());
    for (Piece& piece : answer.pieces)
      piece.bytes->value = Decompress(piece.bytes->value, kMaxPartBytes);
    seeds.push_back(Encode(answer));
  }
  return seeds;
}

// Each line is a header and a parameter too, and the whole is a handler's answer.
void RunWeb(std::string_view input) {
  const Gathered<std::vector<HandlerAnswer>> answers{{{{0}, {std::string(input)}}}};
  RequirePlain(HandlerText(std::string(kStoreHandler), answers));
  RequireJson(HandlerJson("any", answers));
  if (input.starts_with('{')) return;

  HttpRequest request{.peer = {"another-host", 1}};
  for (const std::string_view line : Split(input, '\n')) {
    if (const size_t colon = line.find(':'); colon != line.npos)
      request.headers.emplace(line.substr(0, colon), line.substr(colon + 1));
  }
  request.parameters = request.headers;
  Gate("secret", "", 1, {"proxy"}).Admit(request);
  if (input.find("secret") == input.npos) throw std::logic_error("admitted without the token");
  request.Flag("native");
  request.Number("duration", 1, 0, 600);
  request.Ranks();
}

Seeds WebSeeds() {
  return {"host:[::1]:80\norigin:http://[::1]:80/\ntoken:secret\nranks:0-3,8\nduration:1.5",
          "host:Proxy\nsec-fetch-site:none\nauthorization:Bearer secret\nnative:true",
          R"({"store": "host:1", "omitted": 2, "keys": [{"key": "a", "size": 3}]})"};
}

}  // namespace

std::vector<Target> LiveTargets() {
  return {{"look", RunLook, LookSeeds}, {"web", RunWeb, WebSeeds}};
}

}  // namespace hangscope::fuzz
