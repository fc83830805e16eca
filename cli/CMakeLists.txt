attnlab_library(cli
  FOLDERS .
  USES core reference kernels scenarios check bench serving
  PRIVATE CLI11::CLI11)

add_executable(attnlab)
target_link_libraries(attnlab PRIVATE attnlab_cli)
