#include "rank_agent/agent/history/beat_reader.h"

#include <algorithm>

namespace hangscope {
namespace {

uint32_t Mix(uint32_t hash, uint64_t value) {
  return static_cast<uint32_t>((hash ^ value) * 0x9e3779b97f4a7c15 >> 32);
}

uint32_t Missed(uint64_t added, size_t seen) {
  return added < UINT32_MAX ? static_cast<uint32_t>(added - seen) : 0;
}

}  // namespace

std::vector<Beat> BeatReader::Read(ProbeLink& probe) {
  for (const auto& [backend, search] : probe.Recorders()) {
    if (search.wait_for(Duration(0)) != std::future_status::ready) return {};
    on_gpu_ |= backend.starts_with("nccl");
    if (sources_.try_emplace(backend).second) sources_[backend].recorder = search.get();
  }
  std::vector<Beat> beats;
  for (auto& [backend, source] : sources_) {
    if (!source.recorder) continue;
    const uint64_t before = source.next;
    const size_t first = beats.size();
    const auto entries = source.recorder->EntriesFrom(source.next);
    for (const auto& entry : entries) beats.push_back(BeatOf(*source.recorder, entry));
    if (!entries.empty()) beats[first].missed = Missed(source.next - before, entries.size());
  }
  AddTransfers(probe.Logs().transfers, beats);
  std::ranges::stable_sort(beats, {}, &Beat::time_ns);
  return beats;
}

Beat BeatReader::BeatOf(const TorchRecorder& recorder, const torch_layout::Entry& entry) {
  constexpr size_t kMostKinds = 1024;
  constexpr uint64_t kLongestName = 128;
  constexpr float kMostElements = 1e9F;
  const torch_layout::String& name = entry.profiling_name;
  Beat beat{entry.created_ns, Mix(Mix(1, entry.pg_id), name.size), Mix(1, entry.sizes.size), 1};
  if (name.size < name.local.size())
    beat.call = Mix(beat.call, std::hash<std::string_view>()({name.local.data(), name.size}));
  if (entry.sizes.capacity > entry.sizes.local.size()) {
    beat.elements = kMostElements;  // of many tensors
  } else {
    const bool dims_inline = entry.input_dims.capacity <= entry.input_dims.local.size();
    for (uint32_t i = 0; i < entry.sizes.size; ++i) {
      beat.shape = Mix(beat.shape, entry.sizes.local[i]);
      if (!dims_inline || i < entry.input_dims.local[0])
        beat.elements *= static_cast<float>(entry.sizes.local[i]);
    }
  }
  beat.elements = std::min(beat.elements, kMostElements);
  if (kinds_.size() > kMostKinds) kinds_.clear();
  const std::pair key(beat.call, beat.shape);
  if (!kinds_.contains(key)) {
    const std::string text = recorder.memory.Read(name.data, std::min(name.size, kLongestName));
    kinds_[key] =
        KindOfBeat({.operation = text.substr(text.find(':') + 1), .p2p = entry.is_p2p != 0});
  }
  beat.kind = kinds_[key];
  return beat;
}

void BeatReader::AddTransfers(const probe::TransferLog& log, std::vector<Beat>& beats) {
  const uint64_t count = log.rows.Count();
  for (uint64_t ticket = count - std::min<uint64_t>(count - transfers_read_, log.kKept) + 1;
       ticket <= count; ++ticket) {
    const auto row = log.rows.At(ticket);
    if (!row) continue;
    const auto [group, peer, sends] = row->route;
    beats.push_back({.time_ns = row->entered_ns,
                     .call = Mix(Mix(Mix(1, group), peer), sends),
                     .kind = Beat::kTransfer,
                     .missed = Missed(ticket - transfers_read_, 1)});
    transfers_read_ = ticket;
  }
}

bool BeatReader::AnyPending(ProbeLink& probe) const {
  constexpr uint64_t kLatest = 8;
  const probe::TransferLog& log = probe.Logs().transfers;
  const uint64_t count = log.rows.Count();
  for (uint64_t ticket = count; ticket > 0 && ticket + kLatest > count; --ticket) {
    if (!log.ends[ticket % log.kKept].Read(ticket)) return true;
  }
  return std::ranges::any_of(sources_, [](const auto& source) {
    return source.second.recorder && source.second.recorder->LastIsPending();
  });
}

}  // namespace hangscope
