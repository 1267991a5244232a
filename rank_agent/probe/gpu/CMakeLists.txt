# Only CUPTI's headers are needed to build. Its library, like the driver's, is opened at run time.
option(HANGSCOPE_REQUIRE_GPU "Fail if CUPTI's headers are missing" OFF)
find_path(HANGSCOPE_CUPTI_INCLUDE_DIR cupti.h
  HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
  PATH_SUFFIXES include extras/CUPTI/include)
find_path(HANGSCOPE_CUDA_INCLUDE_DIR cuda.h
  HINTS ${HANGSCOPE_CUPTI_INCLUDE_DIR} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
  PATH_SUFFIXES include)

add_library(cupti_headers INTERFACE)
if(HANGSCOPE_CUPTI_INCLUDE_DIR AND HANGSCOPE_CUDA_INCLUDE_DIR)
  set(HANGSCOPE_HAS_CUPTI 1 CACHE INTERNAL "")
  target_include_directories(cupti_headers SYSTEM INTERFACE
    ${HANGSCOPE_CUPTI_INCLUDE_DIR} ${HANGSCOPE_CUDA_INCLUDE_DIR})
  target_sources(probe PRIVATE activity_log.cc cupti_library.cc gpu_recorder.cc)
else()
  set(HANGSCOPE_HAS_CUPTI 0 CACHE INTERNAL "")
  set(severity WARNING)
  if(HANGSCOPE_REQUIRE_GPU)
    set(severity FATAL_ERROR)
  endif()
  message(${severity} "The CUDA Toolkit's cupti.h and cuda.h were not found, and "
    "`hangscope request profile --gpu` needs them. Set CUDA_HOME.")
  target_sources(probe PRIVATE no_gpu_recorder.cc)
endif()
target_sources(probe PRIVATE nccl_plugin.cc nccl_recorder.cc)
target_link_libraries(probe PRIVATE cupti_headers)
