hangscope_test(broker_test SOURCES broker_test.cc client_test.cc LIBRARIES bus_server)
