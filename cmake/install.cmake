# One layout for pip, `cmake --install` and CPack. Every part finds the others by a path from its
# own folder, so the folders' names are fixed and the prefix can be moved.
include(CMakePackageConfigHelpers)

set(HANGSCOPE_CARRIED "" CACHE PATH "Libraries and notices to lay over the prefix; see tools/package")

install(TARGETS hangscope hangscope-agent broker collector RUNTIME DESTINATION bin)
set_target_properties(probe PROPERTIES EXPORT_NAME hangscope)
install(TARGETS probe EXPORT hangscope LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY rank_agent/probe/include/ DESTINATION include)

install(EXPORT hangscope NAMESPACE hangscope:: FILE hangscope-config.cmake
  DESTINATION lib/cmake/hangscope)
# The C interface only ever grows.
write_basic_package_version_file(hangscope-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/hangscope-config-version.cmake DESTINATION lib/cmake/hangscope)

if(SKBUILD)
  set(python_folder ${SKBUILD_PLATLIB_DIR})
  install(FILES rank_agent/python/hangscope.pth DESTINATION ${python_folder})
else()
  set(python_folder share/hangscope/python)
endif()
install(DIRECTORY rank_agent/python/hangscope DESTINATION ${python_folder}
  PATTERN __pycache__ EXCLUDE)
install(DIRECTORY rank_agent/python/_hangscope DESTINATION lib/hangscope
  PATTERN __pycache__ EXCLUDE)
install(FILES rank_agent/python/checkup.py rank_agent/python/sitecustomize.py
  DESTINATION lib/hangscope)

foreach(program hangscope collector broker)
  install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions
    RENAME ${program})
endforeach()
install(FILES LICENSE NOTICE DESTINATION share/doc/hangscope)
if(HANGSCOPE_CARRIED)
  install(DIRECTORY ${HANGSCOPE_CARRIED}/ DESTINATION .)
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME hangscope-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
include(CPack)
