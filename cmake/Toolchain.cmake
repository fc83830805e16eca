# Languages, flags and output folders. Sets ATTNLAB_HAS_CUDA.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installation: the command finds its modules in ../lib.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(ATTNLAB_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
  set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
endif()
# g++ collects no garbage until it holds 1 GiB. This changes its speed, and not its output.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-pipe;--param=ggc-min-heapsize=1048576>")

if(ATTNLAB_SANITIZE)
  add_compile_options(-fsanitize=${ATTNLAB_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${ATTNLAB_SANITIZE})
  set(CMAKE_CXX_FLAGS_RELEASE "-O1")
endif()

set(ATTNLAB_HAS_CUDA OFF)
if(ATTNLAB_CUDA AND NOT ATTNLAB_SANITIZE)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(ATTNLAB_HAS_CUDA ON)
  endif()
endif()

if(ATTNLAB_HAS_CUDA)
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80 90a)
  endif()
  # Each target names its runtime: the real one or the emulator.
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  # CUDA follows the C++ standard, but CMake 3.25 does not know nvcc's flag for it.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  # The emulator reports source lines.
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>")
elseif(ATTNLAB_CONFIGURED_IN_FULL)
  message(NOTICE "attnlab: CPU-only build (no nvcc, or CUDA is off): no CUDA kernels, no emulator")
  # The command would load modules that an earlier configuration left.
  file(REMOVE_RECURSE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/attnlab)
endif()
