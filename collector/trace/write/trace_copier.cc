#include "collector/trace/write/trace_copier.h"

#include <array>
#include <charconv>

#include "collector/gather/files/saved_files.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

// Copies the event with these members' values replaced.
void Rewrite(const TraceEvent& event, TraceTrack track, int64_t time, uint64_t id,
             std::string& out) {
  const auto append = [&](uint64_t number) {
    char digits[20];
    out.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
  };
  out += ",\n{";
  if (event.pid.empty()) out += fmt::format(R"("pid":{},)", track.pid);
  if (event.tid.empty()) out += fmt::format(R"("tid":{},)", track.tid);
  std::array tokens = {&event.pid, &event.tid, &event.ts, &event.id};
  std::ranges::sort(tokens, std::less(),
                    [](const std::string_view* token) { return token->data(); });
  const char* copied = event.text.data() + 1;
  for (const std::string_view* token : tokens) {
    if (token->empty()) continue;
    out.append(copied, token->data() - copied);
    copied = token->data() + token->size();
    if (token == &event.ts) {
      AppendMicroseconds(out, time);
    } else {
      append(token == &event.pid ? track.pid : token == &event.tid ? track.tid : id);
    }
  }
  out.append(copied, event.text.data() + event.text.size() - copied);
}

}  // namespace

TraceCopier::TraceCopier(std::string name, std::function<ByteSource()> open,
                         const TraceSurvey& survey, int64_t zero_ns, TraceWriter& writer)
    : name_(std::move(name)),
      open_(std::move(open)),
      rejected_(survey.rejected),
      shift_ns_(survey.base_ns - zero_ns),
      first_id_(writer.NewIds(survey.id_count)) {
  for (const auto& [key, track_name] : survey.tracks) tracks_[key] = writer.NewTrack(track_name);
}

std::string TraceCopier::NextPiece() try {
  constexpr size_t kTurnBytes = 1 << 20;
  if (!stream_) stream_.emplace(open_());
  std::string piece;
  piece.reserve(kTurnBytes + kTurnBytes / 16);
  while (piece.size() < kTurnBytes) {
    const auto text = stream_->Next();
    if (!text) break;
    if (std::ranges::binary_search(rejected_, events_++)) {
      stream_->Reject();
    } else if (const TraceEvent* event = parser_.Parse(*text, false)) {
      Copy(*event, piece);
    }
  }
  return piece;
} catch (const Error& error) {
  throw Error("cannot read {} a second time: {}", name_, error.what());
}

void TraceCopier::Copy(const TraceEvent& event, std::string& piece) {
  const auto begin = event.phase == "M" ? std::nullopt : ParseNanoseconds(event.ts);
  if (!begin || *begin + shift_ns_ < 0) return;
  const int64_t time = *begin + shift_ns_;
  const auto track = tracks_.find(TrackKey(event, key_));
  if (track == tracks_.end()) throw Error("it has changed while it was being read");

  uint64_t id = 0;
  if (!event.id.empty()) {
    if (categories_.size() + 1 < kCategoriesOfIds && !categories_.contains(event.category))
      categories_.emplace(event.category, categories_.size() + 1);
    const auto category = categories_.find(event.category);
    id = first_id_ + NumberOfId(event.id) * kCategoriesOfIds +
         (category == categories_.end() ? 0 : category->second);
  }
  Rewrite(event, track->second, time, id, piece);
  if (IsCollective(event))
    collectives_.emplace_back(track->second, Interval{time, time + LengthOf(event)});
}

void CopyTogether(std::list<TraceCopier>& copiers, TraceWriter& writer) {
  std::vector<TraceCopier*> all;
  for (TraceCopier& copier : copiers) all.push_back(&copier);
  std::vector<std::string> pieces;
  do {
    const auto earlier = std::exchange(pieces, std::vector<std::string>(all.size()));
    // The last round's are written meanwhile.
    ForEachInParallel(1 + all.size(), [&](size_t task) {
      if (task > 0) {
        pieces[task - 1] = all[task - 1]->NextPiece();
      } else {
        for (const std::string& piece : earlier) writer.AddEvents(piece);
      }
    });
  } while (!std::ranges::all_of(pieces, &std::string::empty));
}

}  // namespace hangscope
