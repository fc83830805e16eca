add_subdirectory(cpu)

attnlab_library(kernels
  FOLDERS . reference
  USES core reference
  PRIVATE attnlab_cpu_kernel ${CMAKE_DL_LIBS})
