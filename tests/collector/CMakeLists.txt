hangscope_test(collector_test
  SOURCES group_table_test.cc innocence_test.cc job_board_test.cc monitor_test.cc pace_test.cc
          placement_test.cc random_jobs.cc rules_test.cc run_account_test.cc simulated_snapshot.cc
          status_test.cc summaries_test.cc trace_test.cc watchdog_test.cc
  LIBRARIES agent simulator web nlohmann_json::nlohmann_json)
target_compile_definitions(collector_test PRIVATE
  HEALTHY_RUNS="${PROJECT_SOURCE_DIR}/tests/recorded/healthy_runs"
  KINDS_PAGE="${PROJECT_SOURCE_DIR}/docs/verdict.md")
