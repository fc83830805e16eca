attnlab_library(serving
  FOLDERS . replay traces tune
  USES core reference kernels scenarios bench
  PRIVATE date::date nlohmann_json::nlohmann_json)
