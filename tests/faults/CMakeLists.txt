add_library(faulty_kernels MODULE faulty_kernels.cpp)
target_link_libraries(faulty_kernels PRIVATE attnlab_core)

add_library(throwing_kernels MODULE throwing_kernels.cpp)
target_link_libraries(throwing_kernels PRIVATE attnlab::plugin)

add_library(fault_subjects STATIC faulty_cache.cpp)
target_link_libraries(fault_subjects PUBLIC attnlab_bench)
add_dependencies(fault_subjects attnlab cuda-modules faulty_kernels throwing_kernels)

if(ATTNLAB_HAS_CUDA)
  add_library(faulty_barriers MODULE faulty_barriers.cu)
  set_target_properties(faulty_barriers PROPERTIES CUDA_ARCHITECTURES 80)
  target_link_libraries(faulty_barriers PRIVATE attnlab::plugin attnlab_emulator)
  add_dependencies(fault_subjects faulty_barriers)
  set(barriers $<TARGET_FILE:faulty_barriers>)
endif()
target_compile_definitions(fault_subjects INTERFACE ATTNLAB_PROGRAM="$<TARGET_FILE:attnlab>"
  FAULTY_KERNELS="$<TARGET_FILE:faulty_kernels>" FAULTY_BARRIERS="${barriers}"
  THROWING_KERNELS="$<TARGET_FILE:throwing_kernels>")

attnlab_test(faults SOURCES command_test.cpp faults_test.cpp LIBRARIES fault_subjects
  LONG *TheSameCodePasses*:*/length_16_bits:*/split_drops_key:*/wide_from_4096)

add_executable(fault_table fault_table.cpp)
target_link_libraries(fault_table PRIVATE fault_subjects)
