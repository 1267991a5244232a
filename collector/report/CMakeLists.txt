file(GLOB page_files CONFIGURE_DEPENDS page/*.js page/*.css)
add_custom_command(OUTPUT page_files.cc DEPENDS embed_page.cmake ${page_files}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/page -DOUTPUT=page_files.cc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_page.cmake)

# Traces use these too.
add_library(words STATIC
  words/awaited.cc
  words/deaths.cc
  words/device_trouble.cc
  words/diagnosis.cc
  words/differences.cc
  words/disagreements.cc
  words/explanation.cc
  words/findings.cc
  words/held_up.cc
  words/naming.cc
  words/notices.cc
  words/pace.cc
  words/phrases.cc
  words/reasons.cc
  words/stalls.cc)
target_link_libraries(words PUBLIC analysis)

add_library(report STATIC
  collectives_report.cc
  devices_report.cc
  diagnosis_report.cc
  handler_report.cc
  page/html_report.cc
  page/page.cc
  page_files.cc
  ping_report.cc
  profile_report.cc
  run_account.cc
  snapshot_folder.cc
  stacks_report.cc
  status_report.cc
  steps_report.cc
  summary_report.cc
  text/stack_lines.cc
  text/stack_tree.cc
  text/text_table.cc
  views/collectives_view.cc
  views/rank_states.cc
  views/stacks_view.cc
  views/views.cc
  views/wait_graph_view.cc)
target_link_libraries(report PUBLIC analysis gather trace PRIVATE nlohmann_json::nlohmann_json)
compile_by_folder(words report)
set_source_files_properties(page_files.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # not there for the linter
