add_library(agent STATIC
  collective_history.cc
  collectives_handler.cc
  devices_handler.cc
  gpu_monitor.cc
  handlers.cc
  infiniband.cc
  live_dump.cc
  lost_hooks.cc
  nccl_records.cc
  nccl_twins.cc
  noted_transfers.cc
  pace.cc
  probe_call.cc
  probe_link.cc
  probe_notes.cc
  profile_builder.cc
  profile_handler.cc
  profile_window.cc
  rank_collectives.cc
  rank_handlers.cc
  rank_tracker.cc
  record_collectives.cc
  record_gpu.cc
  record_ranges.cc
  record_torch.cc
  setup_wait.cc
  stacks_handler.cc
  torch_recorder.cc
  vital_signs.cc
  work_done.cc)
target_link_libraries(agent PUBLIC bus_client dumps inspect PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

add_executable(hangscope-agent main.cc)
target_link_libraries(hangscope-agent PRIVATE agent)
