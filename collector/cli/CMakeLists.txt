add_executable(collector commands.cc find_broker.cc handler_command.cc main.cc output.cc profile_commands.cc)
target_link_libraries(collector PRIVATE web CLI11::CLI11)
compile_by_folder(collector)
