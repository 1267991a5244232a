add_library(monitor STATIC blind_spots.cc episodes.cc monitor.cc pulse.cc)
target_link_libraries(monitor PUBLIC analysis)
