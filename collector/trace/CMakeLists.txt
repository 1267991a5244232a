add_library(trace STATIC chrome_trace.cc)
target_link_libraries(trace PUBLIC schemas PRIVATE nlohmann_json::nlohmann_json)
