#include "rank_agent/inspect/locks_and_keys.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>

#include "rank_agent/inspect/proc/process.h"
#include "rank_agent/inspect/python/python_variables.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPathNames[] = {"lock_filename", "self.lock_file_path", "self.filename",
                                      "self.path", "self.lock_file"};

// By the names of the file and its two nearest folders, since filelock, portalocker and their like
// move their code, and may be vendored. Higher folders are the user's.
bool IsOfLockLibrary(std::string_view file) {
  const auto names = Split(file, '/');
  return std::any_of(names.end() - std::min<size_t>(names.size(), 3), names.end(), [](auto name) {
    const size_t at = name.rfind("lock");
    return at != name.npos && (at == 0 || (name[at - 1] != 'b' && name[at - 1] != 'c'));
  });
}

bool Polls(const Frame& frame) {
  return frame.function == "acquire"
             ? IsOfLockLibrary(frame.file)
             : frame.function == "wait" && frame.file.ends_with("torch/utils/file_baton.py");
}

// As /proc gives the paths of open files.
Resource LockAt(pid_t pid, Resource::Kind kind, const std::string& path) {
  std::error_code failed;
  const std::string whole = fs::weakly_canonical(fs::path(WorkingFolder(pid)) / path, failed);
  if (failed) return {kind};
  return {.kind = kind, .name = whole, .shared = IsOnSharedFileSystem(whole)};
}

// `scopes` end with the library's function that polls.
Resource InLibrary(pid_t pid, const PythonObjects& objects,
                   std::span<const PythonReader::Scope> scopes) {
  const auto& own = scopes.back().variables;
  const std::string type = own.contains("self") ? objects.TypeName(own.at("self")) : "";
  const auto kind =
      type == "FileBaton" || type == "SoftFileLock" ? Resource::kLockFile : Resource::kFileLock;
  for (size_t i = scopes.size(); i-- > 0;) {
    const auto variables = Reachable(objects, scopes[i], 1);
    for (const char* name : kPathNames) {
      const auto path =
          variables.contains(name) ? objects.TextOrPath(variables.at(name)) : std::nullopt;
      if (path) return LockAt(pid, kind, *path);
    }
  }
  return {kind};
}

// -1 unless it is a file object, or a number with a descriptor's name.
int64_t DescriptorIn(const PythonObjects& objects, const std::string& name, uint64_t object) {
  if (objects.TypeName(object) == "int" && name.find("fd") != name.npos)
    return objects.Integer(object).value_or(-1);
  if (objects.TypeName(object) == "_io.TextIOWrapper") object = objects.Field(object, 2);
  if (objects.TypeName(object).starts_with("_io.Buffered")) object = objects.Field(object, 0);
  return objects.TypeName(object) == "_io.FileIO" ? static_cast<int32_t>(objects.Field(object, 0))
                                                  : -1;
}

// A loop of the job's own, which tries flock and sleeps. It refers to one open file.
Resource InOwnLoop(pid_t pid, const PythonObjects& objects, const PythonReader::Scope& scope) {
  const auto uses = [&](const char* name) { return std::ranges::count(scope.names, name) > 0; };
  if (!uses("LOCK_NB") || !uses("sleep")) return {};
  std::set<std::string> files;
  for (const auto& [name, object] : Reachable(objects, scope, 1)) {
    const int64_t number = DescriptorIn(objects, name, object);
    const std::string link = number > STDERR_FILENO ? ReadDescriptor(pid, number).link : "";
    if (!link.empty()) files.insert(link);
  }
  return files.size() == 1 ? LockAt(pid, Resource::kFileLock, *files.begin())
                           : Resource{Resource::kFileLock};
}

}  // namespace

Resource PolledLock(pid_t pid, PythonReader& python, const PythonReader::Thread& thread,
                    const Stack& frames, bool napping) {
  constexpr size_t kMostFrames = 12;
  if (!napping && std::ranges::none_of(frames, Polls)) return {};
  const auto scopes = python.Scopes(thread, std::ranges::any_of(frames, Polls) ? kMostFrames : 1);
  const auto polling = std::ranges::find_if(scopes, Polls, &PythonReader::Scope::frame);
  if (polling != scopes.end())
    return InLibrary(pid, python.Objects(), {scopes.begin(), polling + 1});
  return napping && !scopes.empty() ? InOwnLoop(pid, python.Objects(), scopes.front()) : Resource();
}

Resource KeyInCall(PythonReader& python, const PythonReader::Thread& thread) {
  constexpr size_t kLongestKey = 256;
  const PythonObjects& objects = python.Objects();
  for (const PythonReader::Scope& scope : python.Scopes(thread, 1)) {
    for (size_t i = 1; i < scope.operands.size(); ++i) {
      if (!objects.TypeName(scope.operands[i - 1]).ends_with("Store")) continue;
      const uint64_t argument = scope.operands[i];
      const auto keys =
          objects.TypeName(argument) == "list" ? objects.Items(argument) : std::vector{argument};
      if (keys.empty() || objects.TypeName(keys.front()) != "str") continue;
      // Of several, we cannot tell which is missing.
      std::string names = objects.Text(keys.front());
      for (size_t k = 1; k < keys.size() && names.size() < kLongestKey; ++k)
        names += " or " + objects.Text(keys[k]);
      return {.kind = Resource::kStoreKey, .name = names.substr(0, kLongestKey), .shared = true};
    }
  }
  return {};
}

bool IsOnSharedFileSystem(const std::string& path) {
  constexpr int64_t kZfsMagic = 0x2fc12fc1;
  constexpr int64_t kLocal[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,    kZfsMagic,
                                TMPFS_MAGIC,      RAMFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
  struct statfs system {};
  return statfs(fs::path(path).parent_path().c_str(), &system) != 0 ||
         std::ranges::count(kLocal, system.f_type) == 0;
}

}  // namespace hangscope
