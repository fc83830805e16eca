cmake_minimum_required(VERSION 3.25)
project(attnlab VERSION 0.1.0 LANGUAGES C CXX)

option(ATTNLAB_CUDA "Build the CUDA kernels when nvcc is found" ON)
option(ATTNLAB_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ATTNLAB_PYTHON "Build the Python package, for Python_EXECUTABLE" OFF)
option(ATTNLAB_WERROR "Turn on warnings, as errors" OFF)
set(ATTNLAB_SANITIZE "" CACHE STRING "Value for -fsanitize=; such a build leaves out CUDA")

# ./run sets this variable, so that its first command need not wait for the search for CUDA. A tree
# that has once been configured in full stays so.
if(DEFINED ENV{ATTNLAB_COMMAND_FIRST} AND NOT ATTNLAB_CONFIGURED_IN_FULL)
  set(ATTNLAB_CUDA OFF)
  set(ATTNLAB_TESTS OFF)
  set(ATTNLAB_CONFIGURED_IN_FULL OFF)
else()
  set(ATTNLAB_CONFIGURED_IN_FULL ON CACHE INTERNAL "")
endif()

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_library(attnlab_plugin INTERFACE)
add_library(attnlab::plugin ALIAS attnlab_plugin)
set_target_properties(attnlab_plugin PROPERTIES EXPORT_NAME plugin)
target_include_directories(attnlab_plugin INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

if(ATTNLAB_TESTS)
  enable_testing()
endif()

if(ATTNLAB_CONFIGURED_IN_FULL)
  add_subdirectory(emulator)
  add_subdirectory(kernels/cuda)
endif()
# Ninja starts units in this order. With the short ones last, no core idles at the end.
foreach(folder core reference check bench serving cli scenarios kernels)
  add_subdirectory(${folder})
endforeach()
include(cmake/Optimisation.cmake)

if(NOT ATTNLAB_CONFIGURED_IN_FULL)
  include(cmake/CommandFirst.cmake)
  return()
endif()

include(cmake/Install.cmake)
if(ATTNLAB_PYTHON)
  add_subdirectory(python)
endif()
if(ATTNLAB_TESTS)
  add_subdirectory(tests)
endif()
add_subdirectory(bundle)
