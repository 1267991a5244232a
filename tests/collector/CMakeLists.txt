hangscope_test(collector_test
  SOURCES group_summary_test.cc innocence_test.cc placement_test.cc trace_test.cc monitor_test.cc watchdog_test.cc
  LIBRARIES simulator watchdog nlohmann_json::nlohmann_json)
