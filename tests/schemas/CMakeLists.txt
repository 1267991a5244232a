add_subdirectory(dumps)
