# Run at every build: cmake -DSOURCE=... -DVERSION=... -DOUTPUT=... -P WriteBuildInfo.cmake
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=*
    WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "bench/results/build_info.h"
const char* const attnlab::build_version = "@VERSION@";
const char* const attnlab::build_commit = "@commit@";
]] @ONLY)
