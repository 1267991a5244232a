// The few operating system calls that every program makes the same way.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace hangscope {

// An environment variable, unless it is unset or empty.
std::optional<std::string> Setting(const std::string& name);

// At most the first `limit` bytes. On failure errno has the cause.
std::optional<std::string> ReadFile(const std::string& path, size_t limit);
bool WriteAll(int fd, std::string_view bytes);

std::string HostName();

// For our own processes only: with few descriptors free, libzmq aborts or spins.
void RaiseDescriptorLimit();

// Prints "hangscope: <line>" on stderr in one write, so that it does not mix with the job's lines.
void Warn(std::string_view line);

}  // namespace hangscope
