add_library(fuzz_targets STATIC agent_targets.cc collector_targets.cc launcher_targets.cc
  live_targets.cc rank_image.cc render.cc ../collector/simulated_snapshot.cc)
target_link_libraries(fuzz_targets PUBLIC agent bus_server launcher simulator web
  PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(fuzz_targets PRIVATE -O0)
hangscope_test(mutation_test SOURCES mutation_test.cc LIBRARIES fuzz_targets)

# Only Clang links it; see tools/sanitize.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cc)
target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
