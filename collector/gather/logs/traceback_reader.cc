#include "collector/gather/logs/traceback_reader.h"

#include <algorithm>
#include <utility>

#include "collector/analysis/sources/known_errors.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

// The lines of other processes may lie between, and a traceback may be cut off.
constexpr int kMostLinesBetweenFrames = 40;
constexpr size_t kMostFrames = 64;
constexpr size_t kMostTextBytes = 12 << 10;

// "KeyError: 'id'", "a.b.Error" or "ray.exceptions.RayTaskError(KeyError): ...". A line of the
// job's own, such as "INFO: step 5", has no such name. Under a rank's label nothing comes between.
std::optional<Exception> ExceptionIn(std::string_view body, bool labelled) {
  const std::string_view name = body.substr(0, body.find(':'));
  const auto is_letter = [](unsigned char one) {
    return std::isalnum(one) != 0 || Has("_.()<>", std::string(1, static_cast<char>(one)));
  };
  if (name.empty() || !std::ranges::all_of(name, is_letter)) return std::nullopt;
  const std::string_view type = name.substr(name.rfind('.', name.find('(')) + 1);
  const bool camel_case = std::ranges::count_if(type, isupper) > (labelled ? 0 : 1) &&
                          std::ranges::any_of(type, islower);
  const bool of_a_module =
      type != name && !type.empty() && std::isalpha(static_cast<unsigned char>(type[0])) != 0;
  if (type.ends_with("Warning") || !(camel_case || of_a_module || type == "Exception"))
    return std::nullopt;
  return Exception{std::string(type.substr(0, 100)),
                   Masked(Trim(body.substr(std::min(name.size() + 1, body.size()))))};
}

// Python draws a box around an exception group, and around each of its members.
std::string_view OutOfBox(std::string_view body) {
  const size_t edge = body.find_first_not_of(' ');
  return edge > 0 && edge != body.npos && body.substr(edge).starts_with("| ")
             ? body.substr(edge + 2)
             : body;
}

// The frames that matter are those of what it passes on.
bool PassesOn(const Exception& exception) {
  return exception.type.starts_with("RayTaskError") || exception.type.ends_with("ExceptionGroup");
}

}  // namespace

bool TracebackReader::Read(const LogLine& line) {
  const std::string_view body = OutOfBox(line.body);
  const bool in_group = body.size() < line.body.size();
  if (Has(body, "Exception ignored ") || Has(body, "Exception in thread ")) {
    next_ = kIgnored;
    ignored_at_ = line.number;
  } else if (Has(body, "During handling of the above") || Has(body, "was the direct cause of")) {
    next_ = in_group ? kCause : kConsequence;
    Keep("\n" + std::string(body) + "\n");
  } else if (Has(body, kTracebackMark)) {
    if (Has(body, "Original Traceback") || Has(body, "(RANK ") ||
        (in_group && !error_.exceptions.empty()))
      next_ = kCause;
    Begin(line.number);
    Keep(reading_ == kCause ? body : "Traceback (most recent call last):");
  } else if (const auto number =
                 Has(body, "File \"") ? NumberAfter(body, "\", line ") : std::nullopt;
             number && IsOpen()) {
    if (frames_.size() == kMostFrames) frames_.erase(frames_.begin() + 1);
    frames_.push_back({std::string(Trim(After(body, ", in ")).substr(0, 200)),
                       std::string(After(body, "File \"", "\"").substr(0, 400)),
                       static_cast<int32_t>(*number)});
    lines_left_ = kMostLinesBetweenFrames;
    Keep(body);
  } else if (IsOpen()) {
    --lines_left_;
    if (in_message_) return ReadRestOfMessage(Trim(body));
    const auto exception = frames_.empty() ? std::nullopt : ExceptionIn(body, line.rank >= 0);
    if (exception || body.starts_with(' ')) Keep(body);
    if (!exception) return false;
    Place(*exception, line.Quoted());
    // Ray's message is the worker's traceback, with no heading.
    const bool goes_on = exception->type.starts_with("RayTaskError");
    if (reading_ != kCause || PassesOn(error_.exceptions.front()))
      error_.frames.assign(frames_.rbegin(), frames_.rend());
    if (reading_ != kCause) error_.outermost = frames_.front().function;
    frames_.clear();
    reading_ = kCause;
    in_message_ = exception->type == "ActorDiedError" || Has(exception->message, "NCCL error");
    if (!goes_on) lines_left_ = in_message_ ? 6 : 0;
    return true;
  }
  return false;
}

// Only the last exception is kept, and one cause: the first, or else one in communication.
void TracebackReader::Place(const Exception& exception, const Quote& quote) {
  const ptrdiff_t at = reading_ == kCause ? std::ssize(error_.exceptions) : 0;
  error_.exceptions.insert(error_.exceptions.begin() + at, exception);
  error_.quotes.insert(error_.quotes.begin() + at, quote);
  if (error_.exceptions.size() < 3) return;
  const ptrdiff_t dropped = AreOfCommunication({error_.exceptions[1]}) ? 2 : 1;
  error_.exceptions.erase(error_.exceptions.begin() + dropped);
  error_.quotes.erase(error_.quotes.begin() + dropped);
}

// Ray goes on to name the actor, and NCCL to give its last warning.
bool TracebackReader::ReadRestOfMessage(std::string_view body) {
  const bool warning = error_.text.ends_with("Last error:\n");
  if (!warning && body != "Last error:" && !body.starts_with("class_name: ") &&
      !body.starts_with("pid: ") && !body.starts_with("ip: "))
    return false;
  Keep(body);
  error_.exceptions.front().message += " " + Masked(body);
  return true;
}

void TracebackReader::Begin(int64_t line) {
  // Python prints some of those that it ignores without a traceback.
  if (next_ == kIgnored && line > ignored_at_ + kMostLinesBetweenFrames) next_ = kAnother;
  in_message_ = false;
  reading_ = std::exchange(next_, kAnother);
  if (reading_ <= kIgnored) error_ = {.ignored = reading_ == kIgnored};
  frames_.clear();
  lines_left_ = kMostLinesBetweenFrames;
}

void TracebackReader::Keep(std::string_view body) {
  if (error_.text.size() < kMostTextBytes) (error_.text += body.substr(0, 1000)) += '\n';
}

}  // namespace hangscope
