hangscope_test(schemas_test
  SOURCES codec_test.cc gauges_test.cc pickle_test.cc rank_set_test.cc recorder_dump_test.cc step_finder_test.cc
          text_test.cc
  LIBRARIES dumps nlohmann_json::nlohmann_json)
