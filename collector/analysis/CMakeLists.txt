add_library(analysis STATIC
  blockage.cc
  close_up.cc
  collective_table.cc
  diagnosis.cc
  divergence.cc
  evidence.cc
  first_failure.cc
  habit.cc
  knots.cc
  lost_time.cc
  mismatch.cc
  operations.cc
  phrases.cc
  roots.cc
  source_files.cc
  stack_verdict.cc
  straggler.cc
  wait_graph.cc
  waits.cc)
target_link_libraries(analysis PUBLIC schemas)
