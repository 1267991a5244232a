// The secret that admits a program to the bus: a CURVE secret key, as 64 hex digits in a file.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace hangscope {

using Key = std::array<uint8_t, 32>;

// HANGSCOPE_KEY_FILE, or hangscope/key in the user's config directory. All three throw Error.
std::filesystem::path KeyPath();
Key LoadKey();
// Returns whether it made one. An existing key is never replaced, whoever wins a race.
bool CreateKeyIfMissing();

// `path` is where the text is from. Throws Error.
Key ParseKey(std::string_view text, const std::filesystem::path& path);
// What a new key file holds. Throws Error.
std::string NewKeyText();

}  // namespace hangscope
