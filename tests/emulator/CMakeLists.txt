attnlab_test(interpreter
  SOURCES arithmetic_test.cpp bulk_copy_test.cpp cluster_test.cpp control_flow_test.cpp
    decoding_test.cpp fault_log_test.cpp float_formats_test.cpp fragment_layout_test.cpp
    fuzz_test.cpp global_race_test.cpp matrix_test.cpp memory_test.cpp
    warpgroup_layout_test.cpp warpgroup_test.cpp
  LIBRARIES attnlab_interpreter fmt::fmt)

# A program of its own, because the one above may include CUDA's headers for the sake of CuTe.
set(no_cuda -include${PROJECT_SOURCE_DIR}/emulator/device/no_cuda.h)
attnlab_test(emulated_device SOURCES device_test.cpp LIBRARIES attnlab_interpreter)
target_compile_options(emulated_device_test PRIVATE ${no_cuda})

if(NOT ATTNLAB_HAS_CUDA)
  return()
endif()

find_path(CUTLASS_INCLUDE_DIR cute/layout.hpp DOC "CUTLASS 4's headers, for a test of the emulator")
if(CUTLASS_INCLUDE_DIR)
  target_compile_definitions(interpreter_test PRIVATE ATTNLAB_HAS_CUTE)
  # CUDA 13 has moved libcu++ down into cccl/.
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl)
  target_include_directories(interpreter_test SYSTEM PRIVATE
    ${CUTLASS_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS} ${cccl})
endif()

target_sources(interpreter_test PRIVATE probe_test.cpp)
target_link_libraries(interpreter_test PRIVATE attnlab_probe_forms)

add_subdirectory(cuda)
