#include "collector/gather/files/saved_files.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <unordered_set>

#include "collector/gather/files/unpack.h"
#include "schemas/base/error.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

void RequireFew(size_t files) {
  constexpr size_t kMaxFiles = 1 << 20;
  if (files > kMaxFiles) throw Error("over {} files: name a smaller folder", kMaxFiles);
}

bool Holds(const fs::path& folder, const fs::path& path) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

ByteSource SavedFile::Open() const {
  if (!problem.empty()) throw Error("{}", problem);
  const auto from_spool = [this, next = size_t{0}, piece = std::string()]() mutable {
    piece = next == pieces.size() ? "" : spool->Get(pieces[next++]);
    return std::string_view(piece);
  };
  return AsUtf8(Decompressed(spool ? from_spool : FromFile(path)));
}

SavedFiles::SavedFiles(const std::vector<std::string>& paths) : sources_(paths) {
  std::vector<Entry> level;
  for (const std::string& path : paths) {
    std::error_code problem;
    const fs::file_type type = fs::status(path, problem).type();
    // A shell's * matches a dangling link too.
    if (std::error_code ignored; problem && (paths.size() == 1 || !fs::is_symlink(path, ignored)))
      throw Error("cannot read {} ({}): check the path", path, problem.message());
    level.push_back({path, fs::canonical(path, problem), type, true});
    if (type == fs::file_type::directory) roots_.insert(level.back().real);
  }
  // A level at a time, so that of a file's several names the nearest is kept.
  std::unordered_set<std::string> seen;
  while (!level.empty()) {
    std::vector<Entry> next;
    for (const Entry& entry : level) {
      if (!entry.real.empty() && !seen.insert(entry.real).second) continue;
      entry.type == fs::file_type::directory ? Search(entry, next)
                                             : AddFile(entry, paths.size() == 1 && entry.named);
    }
    level = std::move(next);
  }
}

void SavedFiles::Search(const Entry& folder, std::vector<Entry>& into) {
  std::vector<std::pair<bool, Entry>> found;  // with whether it is a link
  std::error_code problem;
  std::error_code dangling;
  for (fs::directory_iterator item(folder.shown, problem), end; item != end;
       item.increment(problem)) {
    const bool link = item->is_symlink(dangling);
    const Entry entry{
        item->path(), link ? fs::canonical(*item, dangling) : folder.real / item->path().filename(),
        item->is_regular_file(dangling) ? fs::file_type::regular : item->status(dangling).type()};
    // A link that leads back above a folder would bring in other jobs' files, or the whole disk.
    const auto below = roots_.lower_bound(entry.real);
    if (link && entry.type == fs::file_type::directory &&
        (Holds(entry.real, folder.real) || (below != roots_.end() && Holds(entry.real, *below))))
      continue;
    found.emplace_back(link, entry);
    RequireFew(into.size() + found.size());
  }
  if (problem)
    unsearched_.push_back(
        {folder.shown, fmt::format("it cannot be listed ({})", problem.message())});
  std::ranges::sort(found, {},
                    [](const auto& one) { return std::tie(one.first, one.second.shown.native()); });
  for (auto& [link, entry] : found) into.push_back(std::move(entry));
}

void SavedFiles::AddFile(const Entry& entry, bool alone) {
  SavedFile file{entry.shown, entry.named};
  if (entry.type != fs::file_type::regular) {
    // To open a FIFO is to wait for a writer, or to take what was meant for its reader.
    const bool reached =
        entry.type != fs::file_type::not_found && entry.type != fs::file_type::none;
    file.problem = reached ? "it is a pipe or a device: save what it gives in a file"
                           : "it is a link that leads nowhere";
    return Add(std::move(file));
  }
  // Otherwise only names count, since every PyTorch checkpoint is a zip archive.
  const bool archive = IsNamedLikeArchive(file.path) || (alone && IsArchive(file.path));
  if (!archive) return Add(std::move(file));
  if (!entry.named) {
    sources_.push_back(file.path);
    return archives_.push_back(file.path);
  }
  try {
    Unpack(file.path);
  } catch (const Error& error) {
    throw Error("cannot unpack {}: {}", file.path, error.what());
  }
}

std::vector<SavedFile> SavedFiles::TakeFromArchives() {
  uintmax_t allowed_bytes = 1 << 30;
  for (const std::string& archive : std::exchange(archives_, {})) {
    const size_t before = files_.size();
    try {
      std::error_code gone;
      const uintmax_t bytes = fs::file_size(archive, gone);
      if (bytes > allowed_bytes) throw Error("archives past 1 GiB in all are opened only if named");
      allowed_bytes -= bytes;
      Unpack(archive);
    } catch (const Error& error) {
      files_.resize(before);
      unsearched_.push_back({archive, error.what()});
    }
  }
  return Take();
}

void SavedFiles::Unpack(const std::string& archive) {
  if (!spool_) spool_ = std::make_shared<Spool>();
  ForEachMember(FromFile(archive), [&](const std::string& name, const ByteSource& content) {
    SavedFile file{.path = archive + '/' + (name.starts_with("./") ? name.substr(2) : name),
                   .problem = content ? "" : "it is a link: pack the file that it leads to",
                   .spool = spool_};
    for (bool ended = !content; !ended;) {
      std::string bytes;
      ended = ReadInto(bytes, content, kPieceBytes);
      if (!bytes.empty()) file.pieces.push_back(spool_->Put(bytes));
    }
    Add(std::move(file));
  });
}

void SavedFiles::Add(SavedFile file) {
  files_.push_back(std::move(file));
  RequireFew(files_.size());
}

void ForEachInParallel(size_t count, const std::function<void(size_t)>& work) {
  constexpr unsigned kMostThreads = 8;
  std::atomic<size_t> next = 0;
  const auto run = [&] {
    try {
      for (size_t index = 0; (index = next++) < count;) work(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (unsigned i = 1; i < std::min(std::thread::hardware_concurrency(), kMostThreads); ++i)
    others.push_back(std::async(std::launch::async, run));
  run();
  for (std::future<void>& other : others) other.get();
}

}  // namespace hangscope
