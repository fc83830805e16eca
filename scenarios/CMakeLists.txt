file(GLOB scenario_files CONFIGURE_DEPENDS files/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scenario_files})
foreach(file ${scenario_files})
  cmake_path(GET file STEM name)
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
configure_file(shipped_scenarios.cpp.in shipped_scenarios.cpp @ONLY)

attnlab_library(scenarios
  FOLDERS . models
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/shipped_scenarios.cpp
  USES core
  PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
