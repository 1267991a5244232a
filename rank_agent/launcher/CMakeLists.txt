add_library(launcher STATIC
  attachment.cc
  broker_standby.cc
  helper.cc
  job.cc
  launcher.cc
  rendezvous.cc
  signal_relay.cc
  signal_witness.cc)
target_link_libraries(launcher PUBLIC bus_client inspect)

add_executable(hangscope main.cc)
target_link_libraries(hangscope PRIVATE launcher CLI11::CLI11)
add_dependencies(hangscope broker hangscope-agent probe)
