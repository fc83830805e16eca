cmake_minimum_required(VERSION 3.25)
project(attnlab VERSION 0.1.0 LANGUAGES C CXX)

option(ATTNLAB_CUDA "Build the CUDA kernels when nvcc is found" ON)
option(ATTNLAB_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ATTNLAB_PYTHON "Build the Python package, for Python_EXECUTABLE" OFF)
option(ATTNLAB_WERROR "Treat warnings as errors" OFF)
set(ATTNLAB_SANITIZE "" CACHE STRING "Value for -fsanitize=; such a build leaves out CUDA")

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

foreach(folder emulator core reference kernels/cuda kernels scenarios check bench serving cli)
  add_subdirectory(${folder})
endforeach()
# These spend little of their time in their own code, and take most of the time to optimise.
set_property(TARGET attnlab_scenarios attnlab_check attnlab_bench attnlab_serving
  APPEND PROPERTY COMPILE_OPTIONS -Og)
if(ATTNLAB_SANITIZE)
  set_property(TARGET attnlab_interpreter APPEND PROPERTY COMPILE_OPTIONS -Og)
endif()
include(cmake/Install.cmake)
if(ATTNLAB_PYTHON)
  add_subdirectory(python)
endif()
if(ATTNLAB_TESTS)
  add_subdirectory(tests)
endif()
add_subdirectory(bundle)
