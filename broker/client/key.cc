#include "broker/client/key.h"

#include <pwd.h>
#include <sys/random.h>

#include <charconv>
#include <cstdlib>

#include "schemas/base/error.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"
#include "schemas/base/unique_fd.h"

namespace hangscope {

namespace fs = std::filesystem;

fs::path KeyPath() {
  if (const auto path = Setting("HANGSCOPE_KEY_FILE")) return *path;
  if (const auto config = Setting("XDG_CONFIG_HOME")) return fs::path(*config) / "hangscope/key";
  auto home = Setting("HOME");
  if (const passwd* user = home ? nullptr : getpwuid(getuid())) home = user->pw_dir;
  if (!home) throw Error("this user has no home to keep the key in: set HANGSCOPE_KEY_FILE");
  return fs::path(*home) / ".config/hangscope/key";
}

Key LoadKey() {
  constexpr size_t kMaxFileBytes = 256;
  const fs::path path = KeyPath();
  const auto content = ReadFile(path, kMaxFileBytes);
  if (!content) {
    throw Error(
        "cannot read the key {} ({}): copy it from the broker's host, or point "
        "HANGSCOPE_KEY_FILE at it",
        Printable(path.string()), ErrnoText());
  }
  return ParseKey(*content, path);
}

Key ParseKey(std::string_view text, const fs::path& path) {
  const std::string_view digits = Trim(text);
  Key key{};
  bool valid = digits.size() == 2 * key.size();
  for (size_t i = 0; valid && i < key.size(); ++i) {
    const char* pair = &digits[2 * i];
    valid = std::from_chars(pair, pair + 2, key[i], 16).ptr == pair + 2;
  }
  if (!valid) {
    throw Error(
        "{} is not a key of 64 hex digits: copy it again from the broker's host, or remove it "
        "and run `hangscope keygen`",
        Printable(path.string()));
  }
  return key;
}

std::string NewKeyText() {
  Key key{};
  if (getentropy(key.data(), key.size()) != 0) throw Error("cannot make a key ({})", ErrnoText());
  std::string digits;
  for (const uint8_t byte : key) digits += fmt::format("{:02x}", byte);
  return digits + '\n';
}

bool CreateKeyIfMissing() {
  const fs::path path = KeyPath();
  std::error_code problem;
  if (fs::exists(path, problem)) return false;
  const auto fail = [&](const std::string& cause) {
    return Error("cannot create the key {} ({}): point HANGSCOPE_KEY_FILE at a writable place",
                 Printable(path.string()), cause);
  };
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), problem);
  if (problem) throw fail(problem.message());

  // Linking a finished file into place means that no host sharing this home reads half a key.
  std::string draft = path.string() + ".XXXXXX";
  const UniqueFd file(mkstemp(draft.data()));
  if (!file) throw fail(ErrnoText());
  const bool linked = WriteAll(file.Get(), NewKeyText()) && fsync(file.Get()) == 0 &&
                      link(draft.c_str(), path.c_str()) == 0;
  const int cause = errno;
  unlink(draft.c_str());
  if (!linked && cause != EEXIST) throw fail(ErrnoText(cause));
  return linked;
}

}  // namespace hangscope
