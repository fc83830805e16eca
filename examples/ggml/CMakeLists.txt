# ggml's CPU back end and, given EMULATOR, as much of its CUDA back end as attention needs.
# scripts/test-ggml shows the options. ggml's source is compiled as it is.

cmake_minimum_required(VERSION 3.25)
project(ggml_attention LANGUAGES C CXX)

set(GGML_SOURCE "" CACHE PATH "The folder ggml of llama.cpp")
set(EMULATOR "" CACHE FILEPATH "libattnlab_emulator.so")
set(NVML_INCLUDE_DIR "" CACHE PATH "The folder of nvml.h, if the CUDA toolkit lacks it")
set(HEAD_DIMS 128 CACHE STRING "A list of the dims to compile the tensor-core kernel for")

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_C_FLAGS_RELEASE -O1)
set(CMAKE_CXX_FLAGS_RELEASE -O1)
set(BUILD_SHARED_LIBS ON CACHE BOOL "")
foreach(option GGML_ALL_WARNINGS GGML_CCACHE GGML_CPU_REPACK GGML_OPENMP)
  set(${option} OFF CACHE BOOL "")
endforeach()
add_subdirectory(${GGML_SOURCE} ggml EXCLUDE_FROM_ALL)
add_custom_target(cpu ALL DEPENDS ggml-cpu)

if(NOT EMULATOR)
  return()
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-virtual)
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
# The host code only launches kernels. This does not change the device code.
set(CMAKE_CUDA_FLAGS_RELEASE "-O0 -DNDEBUG")

set(cuda ${GGML_SOURCE}/src/ggml-cuda)
include(${GGML_SOURCE}/cmake/common.cmake)
set(GGML_CUDA_FA_QUANTS f16-f16)
ggml_cuda_fattn_vec_instances(${cuda} sources)

# A tile of the tensor-core kernel has `columns` pairs of a query and a head.
foreach(heads 1 2 4 8)
  set(text "#include \"fattn-mma-f16.cuh\"\n")
  foreach(dim ${HEAD_DIMS})
    foreach(columns 8 16 32 64)
      string(APPEND text "DECL_FATTN_MMA_F16_CASE(${dim}, ${dim}, ${columns} / ${heads}, ${heads});\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT tiles_of_${heads}_heads.cu CONTENT "${text}")
  list(APPEND sources ${PROJECT_BINARY_DIR}/tiles_of_${heads}_heads.cu)
endforeach()

# The other operations and dims stay undefined, so the library must be loaded with lazy binding.
add_library(ggml-cuda SHARED ${sources} ${cuda}/fattn.cu ${cuda}/ggml-cuda.cu)
target_include_directories(ggml-cuda PRIVATE ${cuda} ${GGML_SOURCE}/src)
target_compile_definitions(ggml-cuda PRIVATE GGML_BACKEND_BUILD GGML_BACKEND_SHARED)
target_compile_options(ggml-cuda PRIVATE -std=c++17 -use_fast_math -extended-lambda -lineinfo)
target_link_libraries(ggml-cuda PRIVATE ggml-base ${EMULATOR} ${CMAKE_DL_LIBS})
target_link_options(ggml-cuda PRIVATE LINKER:-z,lazy)
set_source_files_properties(${cuda}/ggml-cuda.cu PROPERTIES INCLUDE_DIRECTORIES "${NVML_INCLUDE_DIR}")
