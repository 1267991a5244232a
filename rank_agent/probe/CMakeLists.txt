# It lives inside the job, so it links nothing of ours, exports only its C interface, and is never
# unloaded from under its thread.
add_library(probe SHARED cuda_guest.cc dump_service.cc last_words.cc probe.cc torch_recorder.cc transfer_log.cc)
set_target_properties(probe PROPERTIES
  OUTPUT_NAME hangscope
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(probe PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(probe PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:-z,nodelete
  LINKER:-z,now)
