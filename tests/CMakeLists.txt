find_package(GTest REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_custom_target(unit-tests)

# hangscope_test(NAME SOURCES files... LIBRARIES targets...)
function(hangscope_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Optimising GoogleTest's macros doubles the build time and tests nothing of ours.
  target_compile_options(${name} PRIVATE -O0)
  compile_by_folder(${name})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
  add_dependencies(unit-tests ${name})
endfunction()

function(sanitize_threads target)
  target_compile_options(${target} PRIVATE -fsanitize=thread -g1)
  target_link_options(${target} PRIVATE -fsanitize=thread)
endfunction()

add_subdirectory(rig)
add_subdirectory(schemas)
add_subdirectory(broker)
add_subdirectory(rank_agent)
add_subdirectory(collector)
add_subdirectory(fuzz)
