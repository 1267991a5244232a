add_library(dumps STATIC
  dump_writer.cc
  entry_progress.cc
  group_members.cc
  json_dump.cc
  pickle.cc
  plain_data.cc
  recorder_config.cc
  recorder_dump.cc
  recorder_entries.cc)
target_link_libraries(dumps PUBLIC schemas PRIVATE simdjson::simdjson)
compile_by_folder(dumps)
