# Every library comes from the system where it is installed, else from its source at the version
# that Debian 12 has.

include(FetchContent)

# Options after the URL go to FetchContent_Declare.
macro(attnlab_dependency package url)
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    attnlab_fetch(${package} ${url} ${ARGN})
  endif()
endmacro()

macro(attnlab_fetch package url)
  message(NOTICE "attnlab: ${package} is not taken from the system; using its source")
  FetchContent_Declare(${package} URL ${url} DOWNLOAD_EXTRACT_TIMESTAMP ON SYSTEM ${ARGN})
  FetchContent_MakeAvailable(${package})
  # Only what attnlab links is built, and nothing is installed.
  FetchContent_GetProperties(${package} SOURCE_DIR source BINARY_DIR binary)
  if(EXISTS ${binary}/CMakeFiles)
    set_property(DIRECTORY ${source} PROPERTY EXCLUDE_FROM_ALL ON)
  endif()
endmacro()

# Fetched libraries build without their tests, examples and install rules.
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
foreach(option BENCHMARK_ENABLE_TESTING BENCHMARK_ENABLE_INSTALL BENCHMARK_ENABLE_WERROR BUILD_TESTING
    HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_INSTALL HWY_ENABLE_TESTS INSTALL_GTEST)
  set(${option} OFF)
endforeach()

find_package(Threads REQUIRED)

set(github https://github.com)
attnlab_dependency(fmt ${github}/fmtlib/fmt/archive/9.1.0.tar.gz)
attnlab_dependency(CLI11 ${github}/CLIUtils/CLI11/archive/v2.1.2.tar.gz)
attnlab_dependency(benchmark ${github}/google/benchmark/archive/v1.7.1.tar.gz)
attnlab_dependency(tomlplusplus ${github}/marzer/tomlplusplus/archive/v3.3.0.tar.gz)
attnlab_dependency(nlohmann_json ${github}/nlohmann/json/archive/v3.11.2.tar.gz)
attnlab_dependency(date ${github}/HowardHinnant/date/archive/v3.0.1.tar.gz)
attnlab_dependency(pugixml ${github}/zeux/pugixml/archive/v1.13.tar.gz)
if(ATTNLAB_TESTS)
  attnlab_dependency(GTest ${github}/google/googletest/archive/release-1.12.1.tar.gz)
endif()

attnlab_dependency(hwy ${github}/google/highway/archive/1.0.3.tar.gz)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

# From here on SOURCE_SUBDIR names no folder, which keeps a library's own build files out.
attnlab_dependency(Eigen3 https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz
  SOURCE_SUBDIR none)
if(NOT TARGET Eigen3::Eigen)
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE ${eigen3_SOURCE_DIR})
endif()

# attnlab_c_library(NAME PACKAGE URL FOLDER PATTERN...)
#
# NAME::NAME, of libNAME and NAME.h. In the package's source, FOLDER has the header and the files
# that match the patterns. -DNAME_LIBRARY=OFF, in capitals, ignores the system's.
function(attnlab_c_library name package url folder)
  string(TOUPPER ${name} prefix)
  add_library(${name}::${name} INTERFACE IMPORTED)
  find_library(${prefix}_LIBRARY ${name})
  find_path(${prefix}_INCLUDE_DIR ${name}.h)
  if(${prefix}_LIBRARY AND ${prefix}_INCLUDE_DIR)
    target_link_libraries(${name}::${name} INTERFACE ${${prefix}_LIBRARY})
    target_include_directories(${name}::${name} INTERFACE ${${prefix}_INCLUDE_DIR})
    return()
  endif()
  attnlab_fetch(${package} ${url} SOURCE_SUBDIR none)
  set(folder ${${package}_SOURCE_DIR}/${folder})
  list(TRANSFORM ARGN PREPEND ${folder}/)
  file(GLOB sources ${ARGN})
  add_library(${package} STATIC EXCLUDE_FROM_ALL ${sources})
  set_target_properties(${package} PROPERTIES COMPILE_WARNING_AS_ERROR OFF UNITY_BUILD OFF)
  target_link_libraries(${name}::${name} INTERFACE ${package})
  target_include_directories(${name}::${name} INTERFACE ${folder})
endfunction()

attnlab_c_library(csv libcsv
  ${github}/rgamble/libcsv/archive/44f79cf45e17175c2549689e2a9d2784de568456.tar.gz . libcsv.c)
if(ATTNLAB_HAS_CUDA)
  attnlab_c_library(lz4 liblz4 ${github}/lz4/lz4/archive/v1.9.4.tar.gz lib lz4.c)
  attnlab_c_library(zstd libzstd ${github}/facebook/zstd/archive/v1.5.4.tar.gz lib common/*.c decompress/*.c)
  if(TARGET libzstd)
    target_compile_definitions(libzstd PRIVATE ZSTD_DISABLE_ASM)
  endif()
endif()

# Reports embed Chart.js. Its releases before 3 have another interface.
function(attnlab_is_chart_js_3 result file)
  file(STRINGS ${file} version LIMIT_INPUT 200 REGEX "Chart.js v3")
  if(NOT version)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_file(CHART_JS chart.min.js PATH_SUFFIXES share/javascript/chart.js VALIDATOR attnlab_is_chart_js_3)
if(NOT CHART_JS)
  attnlab_fetch(chart_js ${github}/chartjs/Chart.js/releases/download/v3.9.1/chart.js-3.9.1.tgz)
  set(CHART_JS ${chart_js_SOURCE_DIR}/dist/chart.min.js)
endif()
