// PyTorch's flight recorder as it lies in a rank's memory, by FlightRecorder.hpp of torch 2.8 to
// 2.16 and libstdc++. Pointers are the rank's addresses, and flags no bools, as any byte may come.
#pragma once

#include <pthread.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace hangscope::torch_layout {

struct String {
  uint64_t data;
  uint64_t size;
  std::array<char, 16> local;
};

struct Vector {
  uint64_t begin;
  uint64_t end;
  uint64_t limit;
};

template <typename T>
struct Optional {
  T value;
  uint8_t engaged;
};

template <size_t kLocal>
struct SmallVector {
  uint64_t data;
  uint32_t size;
  uint32_t capacity;
  std::array<int64_t, kLocal> local;

  // Until it outgrows them it points at its own elements, which other bytes do not by chance.
  bool LiesAt(uint64_t address) const {
    return size <= capacity && (capacity > kLocal || data == address + 16);
  }
};

// A std::tuple stores its last element first.
struct GroupName {
  String description;
  String name;
};

// A std::map's node, before its key. Its header is one too, whose `parent` is the root.
struct TreeNode {
  uint64_t colour;
  uint64_t parent;
  uint64_t left;
  uint64_t right;
};

struct Map {
  uint64_t compare;
  TreeNode header;
  uint64_t size;
};

struct StatusNode {
  TreeNode links;
  uint64_t pg_id;
  uint64_t status;
};

struct Status {
  int64_t enqueued;
  int64_t started;
  int64_t completed;
};

struct RanksNode {
  TreeNode links;
  GroupName group;
  Vector ranks;
};

struct Recorder {
  uint8_t enabled;
  uint8_t cpp_stacks;
  union {
    int32_t locked;
    pthread_mutex_t mutex;
  };
  Vector entries;
  uint64_t capacity;
  uint64_t next;
  uint64_t count;  // since the start or the last reset, and so the next entry's id
};

// What follows an entry's id.
struct Entry {
  uint64_t pg_id;
  GroupName group;
  int64_t collective_seq_id;
  int64_t p2p_seq_id;
  int64_t op_id;
  String profiling_name;
  uint64_t traceback;
  uint64_t traceback_owners;
  uint64_t start_event;
  uint64_t end_event;
  int64_t created_ns;
  int64_t timeout_ms;
  uint8_t is_p2p;
  Optional<float> duration_ms;
  Optional<int64_t> started_ns;
  Optional<int64_t> completed_ns;
  SmallVector<4> input_dims;
  Vector input_dtypes;
  SmallVector<4> output_dims;
  Vector output_dtypes;
  SmallVector<8> sizes;
  int64_t thread_id;
  String thread_name;
  uint8_t retired;
};

struct Traceback {
  uint64_t vtable;
  Vector python_frames;
};

struct PythonFrame {
  uint64_t code;
  int32_t instruction_byte;
};

struct Layout {
  size_t entry;  // from the start of a slot in the ring
  size_t maps;   // from the end of Recorder to its map of statuses, and then that of ranks

  size_t SlotBytes() const { return entry + sizeof(Entry); }
};

// 2.10 added the epoch of the last reset to each entry, and a table of epochs to the recorder.
inline constexpr Layout kLayouts[] = {{.entry = 16, .maps = 64}, {.entry = 8, .maps = 0}};

// By their values in c10::ScalarType, to which releases only add.
inline constexpr std::string_view kDtypes =
    "Byte Char Short Int Long Half Float Double ComplexHalf ComplexFloat ComplexDouble Bool QInt8 "
    "QUInt8 QInt32 BFloat16 QUInt4x2 QUInt2x4 Bits1x8 Bits2x4 Bits4x2 Bits8 Bits16 Float8_e5m2 "
    "Float8_e4m3fn Float8_e5m2fnuz Float8_e4m3fnuz UInt16 UInt32 UInt64 UInt1 UInt2 UInt3 UInt4 "
    "UInt5 UInt6 UInt7 Int1 Int2 Int3 Int4 Int5 Int6 Int7 Float8_e8m0fnu Float4_e2m1fn_x2 "
    "BComplex32 Float8_e5m3fnu";

}  // namespace hangscope::torch_layout
