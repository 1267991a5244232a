add_library(dumps STATIC pickle.cc plain_data.cc recorder_dump.cc)
target_link_libraries(dumps PUBLIC schemas)
