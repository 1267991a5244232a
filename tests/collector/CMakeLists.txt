hangscope_test(collector_test
  SOURCES group_summary_test.cc innocence_test.cc monitor_test.cc placement_test.cc rules_test.cc
          simulated_snapshot.cc trace_test.cc watchdog_test.cc
  LIBRARIES simulator watchdog nlohmann_json::nlohmann_json)
