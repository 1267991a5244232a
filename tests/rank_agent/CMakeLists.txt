hangscope_test(rank_agent_test
  SOURCES pace_test.cc probe_notes_test.cc proc_test.cc process_stacks_test.cc process_table_test.cc
          profile_window_test.cc rank_finder_test.cc rendezvous_test.cc step_ledger_test.cc
  LIBRARIES agent launcher)
target_compile_definitions(rank_agent_test PRIVATE NATIVE_RANK="$<TARGET_FILE:native_rank>")
add_dependencies(rank_agent_test native_rank)

add_library(shifted_clock MODULE shifted_clock.cc)
set_target_properties(shifted_clock PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_executable(library_user library_user.cc)
target_link_libraries(library_user PRIVATE probe)

add_executable(native_rank native_rank.cc)
target_compile_options(native_rank PRIVATE -g -fno-optimize-sibling-calls)
add_executable(native_rank_with_frame_pointers native_rank.cc)
target_compile_options(native_rank_with_frame_pointers PRIVATE -O0 -fno-omit-frame-pointer)
add_subdirectory(gpu)
