add_library(analysis STATIC
  blockage.cc
  profile/clock_aligner.cc
  close_up.cc
  cycles_and_stalls.cc
  device_trouble.cc
  diagnosis.cc
  divergence.cc
  evidence.cc
  first_failure.cc
  profile/gpu_time.cc
  rules/habit.cc
  sources/lost_time.cc
  profile/meetings.cc
  mismatch.cc
  phrases.cc
  profile/profile_analysis.cc
  reported_progress.cc
  roots.cc
  sources/frames.cc
  stack_verdict.cc
  straggler.cc
  profile/time_use.cc
  profile/traffic.cc
  waits/wait_graph.cc
  waits.cc)
target_link_libraries(analysis PUBLIC schemas)
