add_library(watchdog STATIC
  archive.cc
  dated_names.cc
  errands.cc
  incident_hook.cc
  incident_store.cc
  job_log.cc
  run_record.cc
  watchdog.cc)
target_link_libraries(watchdog PUBLIC report)
compile_by_folder(watchdog)
