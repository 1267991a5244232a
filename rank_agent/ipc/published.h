// The slot of a ring in memory that a rank writes and its agent reads. Writers never wait.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>

namespace hangscope {

// A value under a ticket. One thread writes it at a time, and a reader never sees half of it.
template <typename Value>
class Published {
 public:
  void Write(uint64_t ticket, const Value& value) {
    ticket_.store(0, std::memory_order_relaxed);
    const auto words = std::bit_cast<Words>(value);
    for (size_t i = 0; i < words.size(); ++i) words_[i].store(words[i], std::memory_order_release);
    ticket_.store(ticket, std::memory_order_release);
  }

  // Nothing if it has another ticket by now.
  std::optional<Value> Read(uint64_t ticket) const {
    if (ticket == 0 || Ticket() != ticket) return std::nullopt;
    Words words;
    for (size_t i = 0; i < words.size(); ++i) words[i] = words_[i].load(std::memory_order_acquire);
    return Ticket() == ticket ? std::optional(std::bit_cast<Value>(words)) : std::nullopt;
  }

  // 0 while it is empty or being written.
  uint64_t Ticket() const { return ticket_.load(std::memory_order_acquire); }

 private:
  using Words = std::array<uint64_t, sizeof(Value) / sizeof(uint64_t)>;

  std::atomic<uint64_t> ticket_;
  std::array<std::atomic<uint64_t>, sizeof(Value) / sizeof(uint64_t)> words_;
};

}  // namespace hangscope
