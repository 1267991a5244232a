# compile_by_folder(TARGET...): compiles a target's files of one folder as one unit. Most of a
# file's time goes to the headers and templates that its neighbours use too.
function(compile_by_folder)
  foreach(target ${ARGN})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${HANGSCOPE_UNITY} UNITY_BUILD_MODE GROUP)
    # GCC takes an included file for a header, in which a private type would be a mistake.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
    get_target_property(sources ${target} SOURCES)
    foreach(source ${sources})
      cmake_path(GET source PARENT_PATH folder)
      string(MAKE_C_IDENTIFIER "${target}/${folder}" group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endforeach()
  endforeach()
endfunction()
