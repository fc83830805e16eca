attnlab_library(core
  FOLDERS attention cache formats run support
  PUBLIC attnlab::plugin fmt::fmt
  PRIVATE benchmark::benchmark csv::csv Eigen3::Eigen nlohmann_json::nlohmann_json Threads::Threads)

target_compile_definitions(attnlab_core PRIVATE
  "ATTNLAB_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
