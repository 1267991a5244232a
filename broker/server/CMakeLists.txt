add_library(bus_server STATIC broker.cc fanout.cc roster.cc router.cc)
target_link_libraries(bus_server PUBLIC bus_client spdlog::spdlog)
compile_by_folder(bus_server)

add_executable(broker main.cc)
target_link_libraries(broker PRIVATE bus_server CLI11::CLI11)
