attnlab_library(interpreter
  FOLDERS ptx decode machine instructions device
  SOURCES fault.cpp
  PUBLIC attnlab_plugin
  PRIVATE fmt::fmt Threads::Threads)
target_compile_options(attnlab_interpreter PRIVATE -include${CMAKE_CURRENT_SOURCE_DIR}/device/no_cuda.h)
# Results must not depend on whether the host fuses a multiply and an add. A folder compiles as one
# unit, which lets the checks inline into the loops over lanes.
target_compile_options(attnlab_interpreter PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math)
set_target_properties(attnlab_interpreter PROPERTIES
  CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
get_target_property(sources attnlab_interpreter SOURCES)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${folder}")
endforeach()
set_source_files_properties(instructions/fragments.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

if(NOT ATTNLAB_HAS_CUDA)
  return()
endif()

add_library(attnlab_emulator SHARED
  runtime/api_allocation.cpp runtime/api_copy.cpp runtime/api_device.cpp runtime/api_driver.cpp
  runtime/api_graph.cpp runtime/api_launch.cpp runtime/api_stream.cpp runtime/api_tensor_map.cpp
  runtime/api_unsupported.cpp runtime/decompress.cpp runtime/errors.cpp
  runtime/fat_binary.cpp runtime/registry.cpp runtime/runtime.cpp)
add_library(attnlab::emulator ALIAS attnlab_emulator)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
set_target_properties(attnlab_emulator PROPERTIES
  EXPORT_NAME emulator LINK_DEPENDS ${exports} UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(attnlab_emulator PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(attnlab_emulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(attnlab_emulator INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>")
target_link_libraries(attnlab_emulator PRIVATE attnlab_interpreter fmt::fmt lz4::lz4 zstd::zstd)
# nodelete: its exit handler must survive a dlclose. Bsymbolic: it must not call a real runtime.
target_link_options(attnlab_emulator PRIVATE
  LINKER:--version-script=${exports},--no-undefined,-z,nodelete,-Bsymbolic)

add_subdirectory(probe)
