add_library(inspect STATIC
  process.cc
  process_memory.cc
  process_tree.cc
  python_layout.cc
  python_lines.cc
  python_reader.cc
  python_runtime.cc
  rank_claim.cc
  rank_finder.cc)
target_link_libraries(inspect PUBLIC schemas PRIVATE PkgConfig::elf)
