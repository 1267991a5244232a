hangscope_test(collector_test
  SOURCES chrome_trace_test.cc collective_table_test.cc innocence_test.cc vigil_test.cc
  LIBRARIES simulator watchdog nlohmann_json::nlohmann_json)
