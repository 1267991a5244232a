# The launcher puts lib/hangscope on the job's PYTHONPATH.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
foreach(source ${sources})
  configure_file(${source} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/hangscope/${source} COPYONLY)
endforeach()
