#include "collector/gather/files/spool.h"

#include <fcntl.h>

#include "schemas/base/compression.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/bus/messages.h"

namespace hangscope {

Spool::Spool() : folder_(Setting("TMPDIR").value_or("/tmp")) {
  std::string path = folder_ + "/hangscope-XXXXXX";
  file_ = UniqueFd(mkostemp(path.data(), O_CLOEXEC));
  if (!file_) Fail();
  unlink(path.c_str());
}

Spool::Place Spool::Put(std::string_view bytes) {
  const std::string frame = Compress(bytes);
  if (!WriteAll(file_.Get(), frame)) Fail();
  return {std::exchange(size_, size_ + std::ssize(frame)), frame.size()};
}

std::string Spool::Get(Place place) const {
  std::string bytes(place.size, '\0');
  if (pread(file_.Get(), bytes.data(), bytes.size(), place.offset) != std::ssize(bytes)) Fail();
  return Decompress(bytes, 2 * kMaxPartBytes);
}

void Spool::Fail() const {
  throw std::runtime_error(
      fmt::format("cannot keep a temporary file in {} ({}): set TMPDIR to another folder", folder_,
                  ErrnoText()));
}

}  // namespace hangscope
