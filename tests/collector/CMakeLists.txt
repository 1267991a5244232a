hangscope_test(collector_test
  SOURCES chrome_trace_test.cc collective_table_test.cc innocence_test.cc
  LIBRARIES report simulator trace nlohmann_json::nlohmann_json)
