add_library(inspect STATIC
  mixed_stack.cc
  native/frame_record.cc
  native/frame_rules.cc
  native/module.cc
  native/symbol_index.cc
  native/unwinder.cc
  native/waiting_frames.cc
  proc/access.cc
  proc/process.cc
  proc/process_memory.cc
  proc/process_tree.cc
  proc/process_view.cc
  proc/rank_claim.cc
  proc/rank_finder.cc
  proc/system_call.cc
  proc/thread_pause.cc
  process_stacks.cc
  python/python_layout.cc
  python/python_lines.cc
  python/python_objects.cc
  python/python_reader.cc
  python/python_runtime.cc
  stack_sampler.cc)
target_link_libraries(inspect PUBLIC schemas Threads::Threads PRIVATE PkgConfig::elf)
