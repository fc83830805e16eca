# Every library comes from the system where it is installed, else from its source at Debian's version.

include(FetchContent)

function(attnlab_dependency package repository tag)
  FetchContent_Declare(${package}
    URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
    DOWNLOAD_EXTRACT_TIMESTAMP ON SYSTEM FIND_PACKAGE_ARGS CONFIG GLOBAL ${ARGN})
  FetchContent_MakeAvailable(${package})
endfunction()

find_package(Threads REQUIRED)
find_package(OpenMP COMPONENTS CXX)
find_package(Eigen3 3.4 REQUIRED CONFIG)
attnlab_dependency(fmt fmtlib/fmt 9.1.0)
attnlab_dependency(CLI11 CLIUtils/CLI11 v2.1.2)
attnlab_dependency(benchmark google/benchmark v1.7.1)
attnlab_dependency(hwy google/highway 1.0.3)
attnlab_dependency(tomlplusplus marzer/tomlplusplus v3.3.0)
attnlab_dependency(nlohmann_json nlohmann/json v3.11.2)
if(ATTNLAB_TESTS)
  attnlab_dependency(GTest google/googletest release-1.12.1)
endif()
