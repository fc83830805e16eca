if(NOT ATTNLAB_HAS_CUDA)
  return()
endif()

attnlab_test(cuda
  SOURCES counters_test.cpp planner_test.cpp simple_test.cpp tiled_test.cpp
  LIBRARIES attnlab_cuda_planner attnlab_kernels attnlab_reference)

# A program of its own, because it links the emulator in place of the CUDA runtime.
attnlab_test(cuda_loads SOURCES loads_test.cpp LIBRARIES attnlab_cuda_loads attnlab_emulator)
