add_library(agent STATIC
  broker_search.cc
  close_up/close_up_handler.cc
  close_up/details_handler.cc
  close_up/helpers.cc
  close_up/holders_handler.cc
  collectives/collective_history.cc
  collectives/live_dump.cc
  collectives/nccl_records.cc
  collectives/nccl_twins.cc
  collectives/noted_transfers.cc
  collectives/rank_collectives.cc
  collectives/setup_wait.cc
  collectives/torch_recorder.cc
  devices/devices_handler.cc
  devices/gpu_monitor.cc
  devices/infiniband.cc
  devices/ras_answer.cc
  devices/ras_handler.cc
  gauges/gauge_keeper.cc
  gauges/memory_use.cc
  handlers.cc
  history/beat_reader.cc
  history/history_keeper.cc
  history/rank_historian.cc
  history/step_ledger.cc
  host_handlers.cc
  look_handlers.cc
  processes/lost_hooks.cc
  processes/pace.cc
  processes/parts.cc
  processes/probe_call.cc
  processes/probe_link.cc
  processes/probe_notes.cc
  processes/process_table.cc
  processes/process_tracker.cc
  processes/socket_meter.cc
  processes/torch_spawn.cc
  processes/vital_signs.cc
  processes/work_done.cc
  profile/profile_builder.cc
  profile/profile_handler.cc
  profile/profile_window.cc
  profile/record_collectives.cc
  profile/record_gpu.cc
  profile/record_ranges.cc
  profile/record_torch.cc
  rank_handlers.cc
  terminate_handler.cc)
target_link_libraries(agent PUBLIC bus_client dumps inspect PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
compile_by_folder(agent)

add_executable(hangscope-agent main.cc)
target_link_libraries(hangscope-agent PRIVATE agent)
