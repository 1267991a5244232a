#include "collector/gather/files/byte_source.h"

#include <fcntl.h>
#include <iconv.h>

#include <memory>
#include <optional>
#include <utility>

#include "schemas/base/error.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {
namespace {

using namespace std::string_view_literals;

// Shared, since a copy of the source would not be where `first` points.
ByteSource Prepend(std::string_view first, const std::shared_ptr<ByteSource>& rest) {
  return [waiting = std::optional(first), rest]() mutable {
    return waiting ? *std::exchange(waiting, std::nullopt) : (*rest)();
  };
}

ByteSource Convert(const char* encoding, ByteSource source) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (opened == reinterpret_cast<iconv_t>(-1)) throw Error("it is {}: save it as UTF-8", encoding);
  return [=, converter = std::shared_ptr<void>(opened, iconv_close), source = std::move(source),
          input = std::string(), output = std::string()]() mutable {
    for (std::string_view piece; !(piece = source()).empty();) {
      output.resize(2 * (input += piece).size());
      char* from = input.data();
      char* to = output.data();
      size_t unread = input.size();
      size_t room = output.size();
      // EINVAL is for a letter that goes on in the next piece.
      if (iconv(opened, &from, &unread, &to, &room) == SIZE_MAX && errno != EINVAL)
        throw Error("it is neither UTF-8 nor valid {}", encoding);
      input.erase(0, input.size() - unread);
      if (to != output.data()) return std::string_view(output.data(), to);
    }
    return std::string_view();
  };
}

}  // namespace

ByteSource FromFile(const std::string& path) {
  const auto file = std::make_shared<UniqueFd>(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!*file) throw Error("it cannot be opened ({})", ErrnoText());
  return [file, piece = std::shared_ptr<char[]>(new char[kPieceBytes])] {
    const ssize_t size = TEMP_FAILURE_RETRY(read(file->Get(), piece.get(), kPieceBytes));
    if (size < 0) throw Error("it cannot be read ({})", ErrnoText());
    return std::string_view(piece.get(), size);
  };
}

bool ReadInto(std::string& bytes, const ByteSource& source, size_t size) {
  while (bytes.size() < size) {
    const std::string_view piece = source();
    if (piece.empty()) return true;
    bytes += piece;
  }
  return false;
}

std::string_view Peek(ByteSource& source) {
  const auto rest = std::make_shared<ByteSource>(std::move(source));
  const std::string_view first = (*rest)();
  source = Prepend(first, rest);
  return first;
}

ByteSource AsUtf8(ByteSource source) {
  const std::string_view head = Peek(source);
  if (head.starts_with("\xff\xfe\0\0"sv) || head.starts_with("\0\0\xfe\xff"sv))
    return Convert("UTF-32", std::move(source));
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff"))
    return Convert("UTF-16", std::move(source));
  for (const std::string_view opening : {"{\0"sv, "[\0"sv, "\0{"sv, "\0["sv}) {
    if (head.starts_with(opening)) throw Error("it is not UTF-8: save it as that");
  }
  if (!head.starts_with("\xef\xbb\xbf")) return source;
  const auto rest = std::make_shared<ByteSource>(std::move(source));
  return Prepend((*rest)().substr(3), rest);
}

}  // namespace hangscope
