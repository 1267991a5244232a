#include "schemas/dumps/pickle.h"

#include <endian.h>

#include <array>
#include <bit>
#include <cstring>

#include "schemas/base/error.h"

namespace hangscope {
namespace {

using Kind = Value::Kind;

enum Opcode : uint8_t {
  kMark = '(',
  kStop = '.',
  kNone = 'N',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kLong1 = 0x8a,
  kTrue = 0x88,
  kFalse = 0x89,
  kBinUnicode = 'X',
  kShortBinUnicode = 0x8c,
  kBinString = 'T',
  kShortBinString = 'U',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kEmptyList = ']',
  kAppend = 'a',
  kAppends = 'e',
  kEmptyDict = '}',
  kSetItem = 's',
  kSetItems = 'u',
  kEmptyTuple = ')',
  kTuple = 't',
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kBinPut = 'q',
  kLongBinPut = 'r',
  kMemoize = 0x94,
  kBinGet = 'h',
  kLongBinGet = 'j',
  kProto = 0x80,
  kFrame = 0x95,
};

[[noreturn, gnu::noinline]] void Refuse(const char* problem, size_t number) {
  throw Error("{}", fmt::format(fmt::runtime(problem), number));
}

// Values on a stack or in the memo. Its ends are plain members, which can stay in registers.
class Pile {
 public:
  explicit Pile(std::vector<Value>& space) : space_(space) {}

  size_t size() const { return size_; }
  Value& operator[](size_t index) const { return values_[index]; }
  std::span<const Value> Last(size_t count) const { return {values_ + size_ - count, count}; }
  void Drop(size_t count) { size_ -= count; }
  void Push(Value value) {
    if (size_ == room_) [[unlikely]] {
      room_ = std::max<size_t>(2 * room_, 4096);
      values_ = Grow(space_, room_);
    }
    values_[size_++].Assign(value);
  }

 private:
  [[gnu::noinline]] static Value* Grow(std::vector<Value>& space, size_t count) {
    if (count > PlainData::kMaxValues)
      Refuse("it holds more than {} values", PlainData::kMaxValues);
    if (space.size() < count) space.resize(count);
    return space.data();
  }

  std::vector<Value>& space_;
  Value* values_ = nullptr;
  size_t size_ = 0;
  size_t room_ = 0;
};

// What grows while a pickle is read. It is apart so that the cursor can stay in registers.
struct Workspace {
  std::vector<Value> stack;
  std::array<size_t, kMaxPickleDepth> marks;
  std::vector<Value> memo;
};

class Unpickler {
 public:
  Unpickler(std::string_view bytes, PlainData& data, Workspace& space)
      : bytes_(bytes), data_(data), stack_(space.stack), marks_(space.marks), memo_(space.memo) {}

  // The switch's jump is hard to predict, so what usually comes next is tested for first.
  Value Run() {
    while (true) {
      // Half of all opcodes recall a key or a name.
      while (Next(kBinGet)) Recall(Number<uint8_t>());
      const auto opcode = Number<uint8_t>();
      switch (opcode) {
        case kProto:
          Take(1);
          break;
        case kFrame:
          Take(8);
          break;
        case kStop:
          return Top();
        case kMark:
          Mark();
          break;
        case kBinFloat:
          Push(Value::Real(std::bit_cast<double>(be64toh(Number<uint64_t>()))));
          break;
        case kNone:
          Push({});
          break;
        case kTrue:
          Push(Value::Integer(1));
          break;
        case kFalse:
          Push(Value::Integer(0));
          break;
        case kBinInt:
          Push(Value::Integer(Number<int32_t>()));
          break;
        case kBinInt1:
          Push(Value::Integer(Number<uint8_t>()));
          break;
        case kBinInt2:
          Push(Value::Integer(Number<uint16_t>()));
          break;
        case kLong1:
          Push(Long(Take(Number<uint8_t>())));
          break;
        case kBinUnicode:
        case kBinString:
        case kBinBytes:
          Push(Value::Text(Take(Number<uint32_t>())));
          break;
        case kShortBinUnicode:
        case kShortBinString:
        case kShortBinBytes:
          Push(Value::Text(Take(Number<uint8_t>())));
          break;
        case kEmptyList:
        case kEmptyTuple:
          Push(data_.NewContainer(Kind::kList));
          if (Next(kLongBinPut)) Remember(Number<uint32_t>());
          if (Next(kMark)) Mark();
          break;
        case kEmptyDict:
          Push(data_.NewContainer(Kind::kDict));
          if (Next(kLongBinPut)) Remember(Number<uint32_t>());
          if (Next(kMark)) Mark();
          break;
        case kAppend:
          Extend(Kind::kList, 1);
          break;
        case kAppends:
          Extend(Kind::kList, SinceMark());
          break;
        case kSetItem:
          Extend(Kind::kDict, 2);
          break;
        case kSetItems:
          Extend(Kind::kDict, SinceMark());
          break;
        case kTuple:
          Tuple(SinceMark());
          break;
        case kTuple1:
        case kTuple2:
        case kTuple3:
          Tuple(opcode - kTuple1 + 1);
          if (Next(kLongBinPut)) Remember(Number<uint32_t>());
          break;
        case kBinPut:
          Remember(Number<uint8_t>());
          break;
        case kLongBinPut:
          Remember(Number<uint32_t>());
          break;
        case kMemoize:
          Remember(memo_.size());
          break;

        case kLongBinGet:
          Recall(Number<uint32_t>());
          break;
        default:
          throw Error(
              "it is damaged or holds more than plain data (pickle opcode {:#04x} at byte {})",
              opcode, position_ - 1);
      }
    }
  }

 private:
  [[noreturn]] void Damaged() const { Refuse("it is damaged at byte {}", position_); }

  std::string_view Take(size_t size) {
    if (size > bytes_.size() - position_) Refuse("it is cut off after {} bytes", bytes_.size());
    position_ += size;
    return {bytes_.data() + position_ - size, size};
  }

  bool Next(Opcode opcode) {
    if (position_ == bytes_.size() || static_cast<uint8_t>(bytes_[position_]) != opcode)
      return false;
    ++position_;
    return true;
  }

  template <typename T>
  T Number() {
    T number;
    std::memcpy(&number, Take(sizeof(T)).data(), sizeof(T));
    return number;
  }

  static Value Long(std::string_view digits) {
    if (digits.size() > sizeof(int64_t)) return {};
    int64_t number = !digits.empty() && (digits.back() & 0x80) != 0 ? -1 : 0;
    // A time in nanoseconds has all eight, which is one instruction.
    digits.size() == sizeof(number) ? std::memcpy(&number, digits.data(), sizeof(number))
                                    : std::memcpy(&number, digits.data(), digits.size());
    return Value::Integer(number);
  }

  void Push(Value value) { stack_.Push(value); }

  Value Top() const {
    if (stack_.size() == 0) Damaged();
    Value top;
    top.Assign(stack_[stack_.size() - 1]);
    return top;
  }

  void Mark() {
    if (depth_ == kMaxPickleDepth) Refuse("it nests over {} deep", kMaxPickleDepth);
    marks_[depth_++] = stack_.size();
  }

  size_t SinceMark() {
    if (depth_ == 0 || marks_[depth_ - 1] > stack_.size()) Damaged();
    return stack_.size() - marks_[--depth_];
  }

  void MoveInto(Value container, size_t count) {
    if (count > stack_.size()) Damaged();
    data_.Append(container, stack_.Last(count));
    stack_.Drop(count);
  }

  void Extend(Kind kind, size_t count) {
    if (count >= stack_.size()) Damaged();
    const Value container = stack_[stack_.size() - count - 1];
    if (container.kind != kind || (kind == Kind::kDict && count % 2 != 0)) Damaged();
    MoveInto(container, count);
  }

  void Tuple(size_t count) {
    const Value tuple = data_.NewContainer(Kind::kList);
    MoveInto(tuple, count);
    Push(tuple);
  }

  // Picklers number their memo from 0 or 1 without gaps, so a huge index allocates nothing.
  void Remember(size_t index) {
    if (index > memo_.size() + 1) Damaged();
    while (index >= memo_.size()) memo_.Push({});
    memo_[index].Assign(Top());
  }

  void Recall(size_t index) {
    if (index >= memo_.size()) Damaged();
    Push(memo_[index]);
  }

  const std::string_view bytes_;
  PlainData& data_;
  size_t position_ = 0;
  Pile stack_;
  std::array<size_t, kMaxPickleDepth>& marks_;
  size_t depth_ = 0;
  Pile memo_;
};

}  // namespace

[[gnu::flatten]] Value ReadPickle(std::string_view bytes, PlainData& data) {
  data.Clear();
  thread_local Workspace space;
  return Unpickler(bytes, data, space).Run();
}

}  // namespace hangscope
