# What the command loads for a GPU or the emulator. Without nvcc there is nothing to build.
add_custom_target(cuda-modules)
if(NOT ATTNLAB_HAS_CUDA)
  return()
endif()

attnlab_check_includes(core)
if(ATTNLAB_WERROR)
  add_compile_options(
    $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error>)
endif()

# Device code calls constexpr functions of the standard library and of core.
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)

# Host arithmetic that calls no CUDA runtime.
add_library(attnlab_cuda_planner STATIC tiled/planner.cpp tiled/tuning.cpp)
target_include_directories(attnlab_cuda_planner PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(attnlab_cuda_planner PUBLIC attnlab::plugin CUDA::toolkit)

# nvcc takes longer over the headers of these files than over their code, so they are one unit.
# Append must round each step of a format's arithmetic as the host does.
set(small_kernels append.cu merge.cu simple/attend.cu)
list(TRANSFORM small_kernels REPLACE ".+" "#include \"kernels/cuda/\\0\"\n")
list(JOIN small_kernels "" small_kernels)
file(CONFIGURE OUTPUT small_kernels.cu CONTENT "${small_kernels}")
set(units small_kernels.cu)
foreach(dtype BF16 F16)
  foreach(family plain bytes wide)
    configure_file(tiled/instances.cu.in ${family}_${dtype}.cu)
    list(APPEND units ${family}_${dtype}.cu)
  endforeach()
endforeach()
list(TRANSFORM units PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
# A CMake that can join CUDA files would leave one core with all of the long ones.
set_source_files_properties(${units} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/small_kernels.cu PROPERTY COMPILE_OPTIONS --fmad=false)

add_library(attnlab_cuda_objects OBJECT ${units}
  tiled/kernel.cpp tiled/plan.cpp tiled/runners.cpp hopper/kernel.cpp hopper/tensor_maps.cpp
  simple/kernel.cpp paged_view.cpp module/device.cpp)
target_link_libraries(attnlab_cuda_objects PUBLIC attnlab_cuda_planner attnlab_core)
target_compile_definitions(attnlab_cuda_objects PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:ATTNLAB_TOOLCHAIN="nvcc ${CMAKE_CUDA_COMPILER_VERSION}">)
set_target_properties(attnlab_cuda_planner attnlab_cuda_objects PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Every card's machine code comes from one PTX, which is also what the emulator runs.
string(REGEX MATCHALL "[0-9]+" cards "${CMAKE_CUDA_ARCHITECTURES}")
list(REMOVE_DUPLICATES cards)
list(TRANSFORM cards REPLACE ".+" "--generate-code=arch=compute_80,code=sm_\\0")
set_target_properties(attnlab_cuda_objects PROPERTIES CUDA_ARCHITECTURES 80-virtual)
target_compile_options(attnlab_cuda_objects PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cards}>")

# Compressed, the modules are an eighth of the size. tests/ptx_mutants needs PTX that it can change.
option(ATTNLAB_COMPRESS_KERNELS "Compress the CUDA kernels within their modules" ON)
if(NOT ATTNLAB_COMPRESS_KERNELS)
  set(compression --no-compress)
elseif(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  set(compression -Xfatbin=-compress-all,--compress-level=9)
endif()

add_library(attnlab_cuda_hopper OBJECT hopper/attend_bf16.cu hopper/attend_f16.cu)
target_link_libraries(attnlab_cuda_hopper PUBLIC attnlab_cuda_planner)
set_target_properties(attnlab_cuda_hopper PROPERTIES CUDA_ARCHITECTURES 90a)
foreach(target attnlab_cuda_objects attnlab_cuda_hopper)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${compression}>")
endforeach()
if(ATTNLAB_WERROR)
  set_property(TARGET attnlab_cuda_hopper PROPERTY CUDA_COMPILER_LAUNCHER
    ${CMAKE_CURRENT_SOURCE_DIR}/hopper/fail-on-slow-code ${CMAKE_CUDA_COMPILER_LAUNCHER})
endif()

# The same objects on each runtime. Only the entry point is exported, or the two modules would share
# their inline statics.
function(attnlab_cuda_module device runtime)
  set(target attnlab_cuda_${device})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/module/exports.map)
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE attnlab_cuda_objects attnlab_cuda_hopper ${runtime})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME cuda-${device} LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN/..
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/attnlab)
  add_dependencies(cuda-modules ${target})
endfunction()

add_library(attnlab_cuda_loads OBJECT module/loads.cu)
target_link_libraries(attnlab_cuda_loads PUBLIC attnlab_cuda_planner)

attnlab_cuda_module(gpu CUDA::cudart_static module/gpu.cpp $<TARGET_OBJECTS:attnlab_cuda_loads>)
attnlab_cuda_module(emulator attnlab_emulator module/emulator.cpp)
