# Stand-ins for NVIDIA's libraries.

# link.py turns these archives into libraries for one build of PyTorch. The target `rig` makes them.
add_library(rig_cuda STATIC cuda/capture.cc cuda/device.cc cuda/event.cc cuda/stream.cc)
add_library(rig_cudart STATIC EXCLUDE_FROM_ALL cuda/runtime.cc)
add_library(rig_nccl STATIC EXCLUDE_FROM_ALL
  nccl/api.cc nccl/communicator.cc nccl/kernel.cc nccl/profiler.cc nccl/proxy.cc)
set_target_properties(rig_cuda rig_cudart rig_nccl PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_custom_target(rig DEPENDS rig_cuda rig_cudart rig_nccl)

# For the tests' own programs, each under the real one's name in a folder of its own.
function(stand_in name file)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
    LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
endfunction()

stand_in(stand_in_cuda libcuda.so.1 $<TARGET_OBJECTS:rig_cuda>)
stand_in(stand_in_nvml libnvidia-ml.so.1 nvml.cc)

find_library(CUPTI_LIBRARY cupti HINTS ${HANGSCOPE_CUPTI_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
if(HANGSCOPE_HAS_CUPTI AND CUPTI_LIBRARY)
  stand_in(stand_in_cupti libcupti.so.stand-in cupti.cc)
  target_link_libraries(stand_in_cupti PUBLIC cupti_headers
    PRIVATE -Wl,--no-as-needed stand_in_cuda ${CUPTI_LIBRARY})
  sanitize_threads(stand_in_cupti)
endif()
