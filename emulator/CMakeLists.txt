attnlab_library(interpreter
  SOURCES
    fault.cpp
    ptx/declarations.cpp ptx/lexer.cpp ptx/parse_body.cpp ptx/parse_module.cpp ptx/types.cpp
    decode/compiler.cpp decode/decoder.cpp decode/frame.cpp decode/layout.cpp
    decode/loaded_module.cpp decode/reconvergence.cpp decode/special_registers.cpp
    machine/access.cpp machine/async_access.cpp machine/barriers.cpp machine/block.cpp
    machine/global_memory.cpp machine/mbarriers.cpp machine/program.cpp machine/race_checker.cpp
    machine/register_watch.cpp machine/shared_memory.cpp machine/traffic.cpp machine/warp.cpp
    machine/warpgroups.cpp
    instructions/async_copy.cpp instructions/atomic.cpp instructions/barrier.cpp
    instructions/bits.cpp instructions/compare.cpp instructions/control.cpp
    instructions/convert.cpp instructions/family.cpp instructions/float_formats.cpp
    instructions/floating.cpp instructions/half.cpp instructions/integer.cpp
    instructions/lanewise.cpp instructions/library_calls.cpp instructions/load_store.cpp
    instructions/matrix_move.cpp instructions/memory_modifiers.cpp instructions/mma.cpp
    instructions/move.cpp instructions/warp_exchange.cpp
    instructions/bulk_copy.cpp instructions/mbarrier.cpp instructions/warpgroup.cpp
    instructions/warpgroup_product.cpp
  PRIVATE fmt::fmt)
# Results must not depend on whether the host fuses a multiply and an add. A folder compiles as one
# unit, which lets the checks inline into the loops over lanes.
target_compile_options(attnlab_interpreter PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math)
set_target_properties(attnlab_interpreter PROPERTIES
  CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
get_target_property(sources attnlab_interpreter SOURCES)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${folder}")
endforeach()

if(NOT ATTNLAB_HAS_CUDA)
  return()
endif()

add_library(attnlab_emulator SHARED
  runtime/api_allocation.cpp runtime/api_copy.cpp runtime/api_device.cpp runtime/api_graph.cpp
  runtime/api_launch.cpp runtime/api_registration.cpp runtime/api_stream.cpp
  runtime/api_tensor_map.cpp runtime/configuration.cpp runtime/errors.cpp runtime/fat_binary.cpp
  runtime/registry.cpp runtime/runtime.cpp)
add_library(attnlab::emulator ALIAS attnlab_emulator)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
set_target_properties(attnlab_emulator PROPERTIES
  EXPORT_NAME emulator LINK_DEPENDS ${exports} UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(attnlab_emulator PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(attnlab_emulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(attnlab_emulator INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo;--no-compress>")
target_link_libraries(attnlab_emulator PRIVATE attnlab_interpreter fmt::fmt)
# Its exit handler outlives a dlclose. Its own calls must not go to a real runtime in the process.
target_link_options(attnlab_emulator PRIVATE
  LINKER:--version-script=${exports},--no-undefined,-z,nodelete,-Bsymbolic)

add_subdirectory(probe)
