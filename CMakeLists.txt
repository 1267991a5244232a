cmake_minimum_required(VERSION 3.22)
project(hangscope VERSION 0.2.0 LANGUAGES CXX)

option(HANGSCOPE_TESTS "Build the tests" OFF)
option(HANGSCOPE_WERROR "Treat compiler warnings as errors" OFF)
option(HANGSCOPE_UNITY "Compile the files of a folder as one unit" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
    CCACHE_DEPEND=1 ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${HANGSCOPE_WERROR}>:-Werror>)
# Times and counts from a job are added and subtracted unchecked, so overflow must be defined.
add_compile_options(-fwrapv)
# The launcher shares static libraries with the agent, and must not inherit their libzmq.
add_link_options(LINKER:--as-needed)
# `tools/package` and `tools/gpu-check --pack` put our libraries here. The old tag also covers what
# those need in turn, and goes before a job's LD_LIBRARY_PATH.
string(APPEND CMAKE_EXE_LINKER_FLAGS
  " -Wl,--disable-new-dtags,-rpath,'$ORIGIN/../lib/hangscope/carried:$ORIGIN/../lib/carried'")
include_directories(${PROJECT_SOURCE_DIR})

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(PkgConfig REQUIRED)
# Before 4.3.3, a peer with no key could shut everybody out of a CURVE server (CVE-2020-15166).
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq>=4.3.3)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf libdw)
# Static where there is a choice: Debian's shared one needs 36 MB of ICU for a format that we do not
# read. The three after it are what our formats need.
find_library(ARCHIVE_LIBRARY NAMES libarchive.a archive REQUIRED)
find_package(BZip2 REQUIRED)
pkg_check_modules(lzma REQUIRED IMPORTED_TARGET liblzma)
pkg_check_modules(nettle REQUIRED IMPORTED_TARGET nettle)
# Header-only, and their CMake packages are missing or named differently across distributions.
find_path(CPPZMQ_INCLUDE_DIR zmq.hpp REQUIRED)
find_path(MSGPACK_INCLUDE_DIR msgpack.hpp REQUIRED)

include(cmake/unity.cmake)

add_subdirectory(schemas)
add_subdirectory(broker)
add_subdirectory(rank_agent)
add_subdirectory(collector)
add_subdirectory(tools/benchmarks)
add_subdirectory(tools/simulator)
include(cmake/install.cmake)

if(HANGSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
