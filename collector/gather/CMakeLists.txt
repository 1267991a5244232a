add_library(gather STATIC live_job.cc)
target_link_libraries(gather PUBLIC bus_client)
