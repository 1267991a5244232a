add_library(analysis STATIC collective_table.cc source_files.cc)
target_link_libraries(analysis PUBLIC schemas)
