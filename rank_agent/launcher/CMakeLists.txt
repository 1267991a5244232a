add_library(launcher STATIC
  attach.cc
  broker_standby.cc
  doctor/child.cc
  doctor/doctor.cc
  doctor/gpu_checks.cc
  doctor/host_checks.cc
  doctor/trial.cc
  service.cc
  job.cc
  launcher.cc
  nccl_plugin.cc
  rendezvous.cc
  running_jobs.cc
  services.cc
  sidecar.cc
  signal_decoy.cc
  signal_relay.cc
  supervisor.cc)
target_link_libraries(launcher PUBLIC bus_client inspect ${CMAKE_DL_LIBS} PRIVATE nlohmann_json::nlohmann_json)
compile_by_folder(launcher)

add_executable(hangscope main.cc)
target_link_libraries(hangscope PRIVATE launcher CLI11::CLI11)
add_dependencies(hangscope broker collector hangscope-agent probe)
target_compile_definitions(launcher PUBLIC HANGSCOPE_HAS_CUPTI=${HANGSCOPE_HAS_CUPTI})
