add_library(monitor STATIC blind_spots.cc episodes.cc monitor.cc pace_news.cc pulse.cc)
target_link_libraries(monitor PUBLIC analysis)
compile_by_folder(monitor)
