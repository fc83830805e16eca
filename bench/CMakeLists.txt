set(build_info ${CMAKE_CURRENT_BINARY_DIR}/build_info.cpp)
add_custom_target(attnlab_build_info
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
    -DOUTPUT=${build_info} -P ${PROJECT_SOURCE_DIR}/cmake/WriteBuildInfo.cmake
  BYPRODUCTS ${build_info}
  COMMENT "Noting the commit")
set_source_files_properties(${build_info} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

attnlab_library(bench
  FOLDERS contest gate report results sweep worker
  SOURCES peers/race.cpp peers/tunings.cpp ${build_info}
  USES core reference kernels scenarios check
  PRIVATE benchmark::benchmark nlohmann_json::nlohmann_json)
add_dependencies(attnlab_bench attnlab_build_info)

add_subdirectory(peers)
add_subdirectory(report)
