add_library(agent STATIC
  collectives_handler.cc
  handlers.cc
  noted_transfers.cc
  probe_link.cc
  profile_builder.cc
  profile_handler.cc
  rank_tracker.cc
  stacks_handler.cc
  vital_signs.cc
  work_done.cc)
target_link_libraries(agent PUBLIC bus_client dumps inspect PRIVATE nlohmann_json::nlohmann_json)

add_executable(hangscope-agent main.cc)
target_link_libraries(hangscope-agent PRIVATE agent)
