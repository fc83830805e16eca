if(NOT ATTNLAB_HAS_CUDA)
  return()
endif()

attnlab_test(cuda
  SOURCES counters_test.cpp planner_test.cpp tiled_test.cpp
  LIBRARIES attnlab_cuda_planner attnlab_kernels attnlab_reference)
