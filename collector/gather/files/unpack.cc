#include "collector/gather/files/unpack.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <clocale>
#include <memory>

#include "collector/gather/files/gzip.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

// Compares what comes out with what went in, as it goes.
class BombGuard {
 public:
  void CountPacked(size_t bytes) { packed_ += bytes; }
  void CountUnpacked(size_t bytes) {
    constexpr size_t kAlwaysAllowedBytes = 256 << 20;
    // gzip and zip reach about 1,000 on a file of one letter.
    constexpr size_t kMostRatio = 500;
    if ((unpacked_ += bytes) > std::max(kAlwaysAllowedBytes, kMostRatio * packed_))
      throw Error("it unpacks to over the limit of {} times its size", kMostRatio);
  }

 private:
  size_t packed_ = 0;
  size_t unpacked_ = 0;
};

class Reader {
 public:
  Reader(ByteSource source, bool archives) : source_(std::move(source)) {
    // libarchive reads gzip too, but does not check its sums.
    if (Peek(source_).starts_with("\x1f\x8b")) source_ = Gunzipped(std::move(source_));
    archive_read_support_filter_xz(Handle());
    archive_read_support_filter_bzip2(Handle());
    archive_read_support_filter_zstd(Handle());
    archive_read_support_format_empty(Handle());
    if (archives) {
      archive_read_support_format_tar(Handle());
      archive_read_support_format_zip_streamable(Handle());
    } else {
      archive_read_support_format_raw(Handle());
    }
    Check(archive_read_open(Handle(), this, nullptr, Feed, nullptr));
  }
  Reader(const Reader&) = delete;

  // Null after the last.
  archive_entry* NextMember() {
    // libarchive gives names in the locale's encoding, and none that the C locale cannot spell.
    static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t before = uselocale(kUtf8);
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(Handle(), &entry);
    if (status >= ARCHIVE_WARN && status != ARCHIVE_EOF) {
      const char* name = archive_entry_pathname(entry);
      name_ = name == nullptr ? "?" : name;
    }
    uselocale(before);
    in_member_ = Check(status);
    return in_member_ ? entry : nullptr;
  }
  const std::string& Name() const { return name_; }

  std::string_view NextPiece(BombGuard& guard) {
    const void* data = nullptr;
    size_t size = 0;
    for (la_int64_t offset = 0; in_member_ && size == 0;) {
      const int status = archive_read_data_block(Handle(), &data, &size, &offset);
      // A wrong sum is only a warning.
      in_member_ = Check(status == ARCHIVE_WARN ? ARCHIVE_FAILED : status);
    }
    guard.CountUnpacked(size);
    return {static_cast<const char*>(data), size};
  }

  // gzip's sum comes after the archive's end.
  void Finish(BombGuard& guard) {
    while (const size_t size = source_().size()) guard.CountUnpacked(size);
  }

 private:
  archive* Handle() const { return handle_.get(); }

  // No exception may pass through C.
  static la_ssize_t Feed(archive*, void* reader, const void** data) {
    Reader& self = *static_cast<Reader*>(reader);
    try {
      const std::string_view piece = self.source_();
      *data = piece.data();
      return std::ssize(piece);
    } catch (...) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  // False at the end.
  bool Check(int status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status >= ARCHIVE_WARN && status != ARCHIVE_RETRY) return status != ARCHIVE_EOF;
    if (in_member_ && archive_read_has_encrypted_entries(Handle()) > 0)
      throw Error("it needs a password");
    const char* cause = archive_error_string(Handle());
    throw Error("it is cut off or damaged ({})", cause == nullptr ? "it ends early" : cause);
  }

  ByteSource source_;
  std::exception_ptr failure_;
  std::string name_;
  bool in_member_ = false;
  const std::unique_ptr<archive, int (*)(archive*)> handle_{archive_read_new(), archive_read_free};
};

ByteSource Counted(ByteSource source, const std::shared_ptr<BombGuard>& guard) {
  return [source = std::move(source), guard] {
    const std::string_view piece = source();
    guard->CountPacked(piece.size());
    return piece;
  };
}

void Unpack(ByteSource source, const std::string& prefix, int depth, BombGuard& guard,
            const MemberVisitor& visit) {
  constexpr int kMostDepth = 3;
  constexpr size_t kHeaderBytes = 512;
  if (depth > kMostDepth) throw Error("its archives nest over {} deep", kMostDepth);
  Reader reader(std::move(source), true);
  while (archive_entry* entry = reader.NextMember()) {
    const std::string name = prefix + reader.Name();
    guard.CountUnpacked(kHeaderBytes + name.size());
    if (archive_entry_filetype(entry) == AE_IFLNK || archive_entry_hardlink(entry) != nullptr) {
      visit(name, nullptr);
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      const ByteSource content = [&] { return reader.NextPiece(guard); };
      if (IsNamedLikeArchive(name)) {
        Unpack(content, name + '/', depth + 1, guard, visit);
      } else {
        visit(name, content);
      }
      while (!content().empty()) continue;  // libarchive would skip the rest uncounted.
    }
  }
  reader.Finish(guard);
}

}  // namespace

ByteSource Decompressed(ByteSource source) {
  const auto guard = std::make_shared<BombGuard>();
  const auto reader = std::make_shared<Reader>(Counted(std::move(source), guard), false);
  reader->NextMember();
  return [guard, reader] { return reader->NextPiece(*guard); };
}

bool IsArchive(const std::string& path) {
  try {
    return Reader(FromFile(path), true).NextMember() != nullptr;
  } catch (const Error&) {
    return false;
  }
}

void ForEachMember(ByteSource archive, const MemberVisitor& visit) {
  const auto guard = std::make_shared<BombGuard>();
  Unpack(Counted(std::move(archive), guard), "", 1, *guard, visit);
}

bool IsNamedLikeArchive(std::string_view name) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{".zip", ".tar", ".tgz", ".txz", ".tbz2", ".tzst"},
      [&](const char* suffix) { return UncompressedName(name).ends_with(suffix); });
}

std::string_view UncompressedName(std::string_view name) {
  for (const std::string_view suffix : {".gz", ".xz", ".bz2", ".zst", ".zstd"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

}  // namespace hangscope
