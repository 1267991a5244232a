# Writes OUTPUT, which defines PageFiles() to hold the files of FOLDER.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.js ${FOLDER}/*.css)
foreach(name IN LISTS names)
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "{\"${name}\", R\"page_file(${text})page_file\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"collector/report/page/page.h\"
std::span<const hangscope::PageFile> hangscope::PageFiles() {
  static constexpr PageFile kFiles[] = {${entries}};
  return kFiles;
}
")
