add_library(bus_client STATIC
  address.cc
  agent_session.cc
  answer.cc
  broker_clock.cc
  collector_session.cc
  connection.cc
  job_directory.cc
  key.cc
  runtime_folder.cc
  zeromq.cc)
target_include_directories(bus_client SYSTEM PUBLIC ${CPPZMQ_INCLUDE_DIR})
target_link_libraries(bus_client PUBLIC schemas PkgConfig::zmq Threads::Threads)
