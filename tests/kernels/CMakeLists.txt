attnlab_test(kernels
  SOURCES attend_test.cpp caches_test.cpp kernel_suite.cpp merge_test.cpp
  LIBRARIES attnlab_kernels attnlab_check)
add_dependencies(kernels_test cuda-modules)

add_subdirectory(cpu)
add_subdirectory(cuda)
