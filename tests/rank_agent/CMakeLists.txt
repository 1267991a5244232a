hangscope_test(rank_agent_test SOURCES rank_finder_test.cc rendezvous_test.cc LIBRARIES launcher)
