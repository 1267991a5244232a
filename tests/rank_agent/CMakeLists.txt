add_subdirectory(inspect)
