pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf)
add_library(fuzz_targets STATIC agent_targets.cc collector_targets.cc launcher_targets.cc
  live_targets.cc rank_image.cc render.cc ../collector/simulated_snapshot.cc)
target_link_libraries(fuzz_targets PUBLIC agent bus_server launcher simulator web
  PRIVATE PkgConfig::elf nlohmann_json::nlohmann_json)
target_compile_options(fuzz_targets PRIVATE -O0)
compile_by_folder(fuzz_targets)

add_library(small_library MODULE small_library.cc)
target_compile_options(small_library PRIVATE -g1 -fno-sanitize=all)
target_link_options(small_library PRIVATE -nostdlib -fno-sanitize=all -Wl,-z,noseparate-code,-z,norelro)
set_target_properties(small_library PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(fuzz_targets small_library)
target_compile_definitions(fuzz_targets PRIVATE SMALL_LIBRARY="$<TARGET_FILE:small_library>")

hangscope_test(mutation_test SOURCES mutation_test.cc LIBRARIES fuzz_targets)

# Only Clang links it; see tools/sanitize.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cc)
target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
