add_library(inspect STATIC
  access.cc
  frame_record.cc
  frame_rules.cc
  mixed_stack.cc
  module.cc
  process.cc
  process_memory.cc
  process_stacks.cc
  process_tree.cc
  process_view.cc
  python_layout.cc
  python_lines.cc
  python_objects.cc
  python_reader.cc
  python_runtime.cc
  rank_claim.cc
  rank_finder.cc
  stack_sampler.cc
  symbol_index.cc
  system_call.cc
  thread_pause.cc
  unwinder.cc
  waiting_frames.cc)
target_link_libraries(inspect PUBLIC schemas Threads::Threads PRIVATE PkgConfig::elf)
