# ggml's CPU back end, with the options that llama.cpp gives it. scripts/install-peers builds it.
cmake_minimum_required(VERSION 3.25)
project(ggml_peer LANGUAGES C CXX)

set(CMAKE_BUILD_TYPE Release)
foreach(option BUILD_SHARED_LIBS GGML_LLAMAFILE GGML_NATIVE GGML_OPENMP)
  set(${option} ON CACHE BOOL "")
endforeach()
set(GGML_ALL_WARNINGS OFF CACHE BOOL "")
add_subdirectory(${GGML_SOURCE} ggml)
