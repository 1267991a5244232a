add_library(simulator STATIC schedule.cc simulated_looks.cc simulation.cc)
target_link_libraries(simulator PUBLIC schemas)
compile_by_folder(simulator)

add_executable(simulate-cluster cluster.cc main.cc simulated_agent.cc)
target_link_libraries(simulate-cluster PRIVATE simulator bus_client CLI11::CLI11)
compile_by_folder(simulate-cluster)
