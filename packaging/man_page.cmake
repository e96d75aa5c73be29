# Writes the man page around the CLI's own --help, so that the two cannot part.
# Usage: cmake -DWARPSTOP=FILE -DVERSION=X.Y.Z -DOUTPUT=FILE -P man_page.cmake

execute_process(COMMAND ${WARPSTOP} --help OUTPUT_VARIABLE HELP COMMAND_ERROR_IS_FATAL ANY)
string(FIND "${HELP}" "\nUsage:" start)
string(SUBSTRING "${HELP}" ${start} -1 HELP)
string(REPLACE "\\" "\\e" HELP "${HELP}")
string(REPLACE "-" "\\-" HELP "${HELP}")
string(REGEX REPLACE "\n    +" "  " HELP "${HELP}") # a description that goes on in the next line
string(REGEX REPLACE "\n(For [^\n]*):\n" "\n.SS \\1\n" HELP "${HELP}")
foreach(heading Usage Options Example)
  string(TOUPPER ${heading} capitals)
  string(REPLACE "\n${heading}:\n" "\n.SH ${capitals}\n" HELP "${HELP}")
endforeach()
string(REGEX REPLACE "\n  ([^ \n]+( [^ \n]+)*)  +" "\n.TP\n\\\\fB\\1\\\\fR\n" HELP "${HELP}")
string(REGEX REPLACE "\n\n+\\.S" "\n.S" HELP "${HELP}")
string(REGEX REPLACE "\n\n+" "\n.PP\n" HELP "${HELP}")
string(STRIP "${HELP}" HELP)
configure_file(${CMAKE_CURRENT_LIST_DIR}/warpstop.1.in ${OUTPUT} @ONLY)
