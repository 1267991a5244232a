add_library(gather STATIC
  byte_source.cc
  dump_file.cc
  dump_names.cc
  dump_owners.cc
  dump_runs.cc
  eras.cc
  live_handlers.cc
  live_job.cc
  observer.cc
  saved_dumps.cc
  saved_files.cc
  saved_snapshot.cc
  spool.cc
  unpack.cc)
target_link_libraries(gather PUBLIC analysis bus_client dumps
  PRIVATE ${ARCHIVE_LIBRARY} BZip2::BZip2 PkgConfig::lzma PkgConfig::nettle PkgConfig::zstd ZLIB::ZLIB)
