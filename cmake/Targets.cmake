# attnlab_library(NAME [FOLDERS folders...] [SOURCES files...] [USES folders...]
#                 [PUBLIC libraries...] [PRIVATE libraries...])
#
# The static library attnlab_NAME, of every .cpp file in FOLDERS and of SOURCES. USES lists the
# project's other libraries that it may use; including a header of any other top-level folder stops
# the configuration.
function(attnlab_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;SOURCES;USES;PUBLIC;PRIVATE")
  foreach(folder ${arg_FOLDERS})
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    cmake_path(APPEND folder *.cpp OUTPUT_VARIABLE pattern)
    file(GLOB files CONFIGURE_DEPENDS ${pattern})
    list(APPEND arg_SOURCES ${files})
  endforeach()
  attnlab_check_includes(${arg_USES})
  list(TRANSFORM arg_USES PREPEND attnlab_)
  add_library(attnlab_${name} STATIC ${arg_SOURCES})
  # Most of the time goes on the standard library's headers and templates, which one unit shares.
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(attnlab_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  target_include_directories(attnlab_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(attnlab_${name} PUBLIC ${arg_USES} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

function(attnlab_check_includes)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "/.*" "" folder ${folder})
  string(JOIN "|" allowed ${folder} ${ARGN})
  file(GLOB_RECURSE files *.h *.cpp *.cu *.cuh)
  foreach(file ${files})
    file(STRINGS ${file} includes
      REGEX "^#include \"(core|reference|kernels|emulator|scenarios|check|bench|serving|cli|tests)/")
    list(FILTER includes EXCLUDE REGEX "\"(${allowed})/")
    if(includes)
      message(FATAL_ERROR "${file} may only use ${allowed}, but has ${includes}")
    endif()
  endforeach()
endfunction()

# attnlab_test(NAME SOURCES files... LIBRARIES libraries... [LONG filter])
#
# The googletest program NAME_test. Its sources compile as one unit, so that googletest's headers
# are parsed once: helpers in anonymous namespaces need names that are unique in the program.
# The tests that match the googletest filter LONG have the label `long` in place of NAME.
function(attnlab_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LONG" "SOURCES;LIBRARIES")
  include(GoogleTest)
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  set_target_properties(${name}_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES)
  gtest_discover_tests(${name}_test TEST_FILTER "*-${arg_LONG}" ${discovery} TIMEOUT 600 LABELS "${name}")
  if(arg_LONG)
    gtest_discover_tests(${name}_test TEST_FILTER "${arg_LONG}" ${discovery} TIMEOUT 3600 LABELS long)
  endif()
endfunction()
