# It lives inside the job, so it links nothing of ours, exports only its C interface, and is never
# unloaded from under its thread. Its libstdc++ is its own, which cannot shadow the job's.
add_library(probe SHARED
  cuda_guest.cc
  request_service.cc
  entry_points.cc
  handler_service.cc
  last_words.cc
  probe.cc
  range_log.cc
  reply.cc
  sidecar.cc
  torch_handlers.cc)
set_target_properties(probe PROPERTIES
  OUTPUT_NAME hangscope
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(probe PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(probe PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(probe PRIVATE
  -static-libstdc++
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--gc-sections
  LINKER:-z,nodelete
  LINKER:-z,now)

add_subdirectory(gpu)
