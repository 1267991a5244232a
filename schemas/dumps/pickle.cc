#include "schemas/dumps/pickle.h"

#include <endian.h>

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

// What grows while a pickle is read. It is apart so that the cursor can stay in registers.
struct Workspace {
  std::vector<Value> stack;
  std::vector<size_t> marks;
  std::vector<Value> memo;
};

class Unpickler {
 public:
  Unpickler(std::string_view bytes, PlainData& data, Workspace& space)
      : bytes_(bytes), data_(data), stack_(space.stack), marks_(space.marks), memo_(space.memo) {}

  Value Run() {
    while (true) {
      auto opcode = Number<uint8_t>();
      // Half of all opcodes recall a key or a name, and the switch's jump is hard to predict.
      for (; opcode == kBinGet; opcode = Number<uint8_t>()) Recall(Number<uint8_t>());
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
          break;
        case kEmptyDict:
          Push(data_.NewContainer(Kind::kDict));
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

  template <typename T>
  T Number() {
    T number;
    std::memcpy(&number, Take(sizeof(T)).data(), sizeof(T));
    return number;
  }

  static Value Long(std::string_view digits) {
    if (digits.size() > sizeof(int64_t)) return {};
    int64_t number = !digits.empty() && (digits.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&number, digits.data(), digits.size());
    return Value::Integer(number);
  }

  void Push(Value value) {
    if (stack_.size() == PlainData::kMaxValues) Damaged();
    Value& slot = stack_.emplace_back();
    slot.kind = value.kind;
    slot.size = value.size;
    slot.as = value.as;
  }

  Value Top() const {
    if (stack_.empty()) Damaged();
    return stack_.back();
  }

  void Mark() {
    if (marks_.size() == kMaxPickleDepth) throw Error("it nests over {} deep", kMaxPickleDepth);
    marks_.push_back(stack_.size());
  }

  size_t SinceMark() {
    if (marks_.empty() || marks_.back() > stack_.size()) Damaged();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void MoveInto(Value container, size_t count) {
    if (count > stack_.size()) Damaged();
    data_.Append(container, std::span(stack_).last(count));
    stack_.resize(stack_.size() - count);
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
    if (index > memo_.size() + 1 || index >= PlainData::kMaxValues) Damaged();
    while (index >= memo_.size()) memo_.emplace_back();
    memo_[index] = Top();
  }

  void Recall(size_t index) {
    if (index >= memo_.size()) Damaged();
    Push(memo_[index]);
  }

  const std::string_view bytes_;
  PlainData& data_;
  size_t position_ = 0;
  std::vector<Value>& stack_;
  std::vector<size_t>& marks_;
  std::vector<Value>& memo_;
};

}  // namespace

[[gnu::flatten]] Value ReadPickle(std::string_view bytes, PlainData& data) {
  data.Clear();
  Workspace space;
  return Unpickler(bytes, data, space).Run();
}

}  // namespace hangscope
