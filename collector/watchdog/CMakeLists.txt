add_library(watchdog STATIC incident_hook.cc incident_store.cc vigil.cc watchdog.cc)
target_link_libraries(watchdog PUBLIC report)
