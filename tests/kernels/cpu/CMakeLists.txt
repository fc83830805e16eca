attnlab_test(cpu_kernel
  SOURCES cpu_kernel_test.cpp primitives_test.cpp schedule_test.cpp tiles_test.cpp
  LIBRARIES attnlab_cpu_kernel attnlab_reference)
attnlab_simd_sources(cpu_kernel_test primitives.cpp)
attnlab_test(cpu_allocation SOURCES allocation_test.cpp LIBRARIES attnlab_cpu_kernel attnlab_reference)
