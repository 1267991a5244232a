add_library(schemas STATIC
  base/compression.cc
  base/rank_runs.cc
  base/rank_set.cc
  base/system.cc
  base/sockets.cc
  base/text.cc
  bus/codec.cc
  bus/look_packer.cc
  payloads/collectives.cc
  payloads/gauges.cc
  payloads/stacks.cc
  payloads/unanswered.cc
  snapshot/format1.cc
  snapshot/rank_directory.cc
  snapshot/snapshot_file.cc
  snapshot/worlds.cc
  summary/communicators.cc
  summary/frames.cc
  summary/free_time.cc
  summary/group_table.cc
  summary/habit.cc
  summary/merger.cc
  summary/operations.cc
  summary/period.cc
  summary/rank_summary.cc
  summary/spots.cc
  summary/step_finder.cc
  summary/summary.cc)
target_include_directories(schemas SYSTEM PRIVATE ${MSGPACK_INCLUDE_DIR})
target_compile_definitions(schemas PRIVATE MSGPACK_NO_BOOST HANGSCOPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(schemas PUBLIC fmt::fmt PRIVATE PkgConfig::zstd)
compile_by_folder(schemas)
# The launcher uses its neighbours, and does without zstd.
set_source_files_properties(base/compression.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(dumps)
