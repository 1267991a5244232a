add_library(trace STATIC
  cluster_profile.cc
  live_profile.cc
  read/event_stream.cc
  read/torch_collectives.cc
  read/torch_trace.cc
  read/trace_event.cc
  read/trace_files.cc
  read/trace_runs.cc
  write/arrows.cc
  write/lanes.cc
  write/rank_tracks.cc
  write/trace_copier.cc
  write/trace_writer.cc)
target_link_libraries(trace PUBLIC gather words PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson)
compile_by_folder(trace)
