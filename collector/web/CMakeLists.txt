pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

add_library(web STATIC
  api_routes.cc
  gate.cc
  http.cc
  http_server.cc
  job_board.cc
  metrics.cc
  page_routes.cc
  profile_desk.cc
  recorder_json.cc
  serve.cc
  site.cc
  torch_routes.cc)
target_link_libraries(web PUBLIC watchdog
  PRIVATE PkgConfig::httplib nlohmann_json::nlohmann_json)
compile_by_folder(web)
