add_library(trace STATIC
  arrows.cc
  cluster_profile.cc
  event_stream.cc
  lanes.cc
  rank_tracks.cc
  torch_collectives.cc
  torch_trace.cc
  trace_copier.cc
  trace_event.cc
  trace_files.cc
  trace_runs.cc
  trace_writer.cc)
target_link_libraries(trace PUBLIC gather PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson)
