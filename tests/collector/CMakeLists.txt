hangscope_test(collector_test
  SOURCES group_table_test.cc innocence_test.cc monitor_test.cc placement_test.cc random_jobs.cc
          rules_test.cc simulated_snapshot.cc summaries_test.cc trace_test.cc watchdog_test.cc
  LIBRARIES simulator watchdog nlohmann_json::nlohmann_json)
