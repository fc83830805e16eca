attnlab_library(check
  FOLDERS . diagnosis files masks suite
  USES core reference kernels scenarios
  PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml)
