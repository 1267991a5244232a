add_library(gather STATIC
  files/byte_source.cc
  files/dump_file.cc
  files/dump_names.cc
  files/dump_owners.cc
  files/dump_runs.cc
  files/eras.cc
  files/gzip.cc
  files/saved_dumps.cc
  files/saved_files.cc
  files/saved_snapshot.cc
  files/spool.cc
  files/unpack.cc
  live/close_looks.cc
  live/holders.cc
  live/job_roster.cc
  live/job_status.cc
  live/live_handlers.cc
  live/live_job.cc
  live/live_look.cc
  live/look_gatherer.cc
  live/observer.cc
  live/placement.cc
  logs/launcher_lines.cc
  logs/log_events.cc
  logs/log_line.cc
  logs/log_ranks.cc
  logs/logged_endings.cc
  logs/logged_timeouts.cc
  logs/printed_errors.cc
  logs/rank_lines.cc
  logs/saved_logs.cc
  logs/traceback_reader.cc)
target_link_libraries(gather PUBLIC monitor bus_client dumps
  PRIVATE ${ARCHIVE_LIBRARY} BZip2::BZip2 PkgConfig::lzma PkgConfig::nettle PkgConfig::zstd ZLIB::ZLIB)
compile_by_folder(gather)
