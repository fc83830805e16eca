attnlab_library(check
  FOLDERS . diagnosis files masks suite
  USES core reference scenarios
  PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml)
