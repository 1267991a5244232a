// The seed of the `elf` target: symbols, frame rules, and a line within an inlined call.
namespace small {

int counter = 0;

[[gnu::always_inline]] inline int Next(int (*call)()) {
  return counter += call();
}

int Twice(int (*call)()) {
  const int first = Next(call);
  return first + Next(call);
}

}  // namespace small
