add_library(watchdog STATIC
  archive.cc
  blind_spots.cc
  errands.cc
  incident_hook.cc
  incident_store.cc
  job_log.cc
  monitor.cc
  stack_watch.cc
  watchdog.cc)
target_link_libraries(watchdog PUBLIC report)
