add_library(gather STATIC dump_file.cc dump_names.cc live_job.cc observe.cc saved_dumps.cc)
target_link_libraries(gather PUBLIC analysis bus_client dumps PRIVATE ZLIB::ZLIB)
