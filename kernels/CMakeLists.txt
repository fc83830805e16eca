add_subdirectory(cpu)

attnlab_library(kernels
  FOLDERS . reference
  USES core reference
  PRIVATE attnlab_cpu_kernel ${CMAKE_DL_LIBS})
target_compile_definitions(attnlab_kernels PRIVATE ATTNLAB_HAS_CUDA=$<BOOL:${ATTNLAB_HAS_CUDA}>)
if(ATTNLAB_HAS_CUDA)
  add_dependencies(attnlab_kernels attnlab_cuda_gpu attnlab_cuda_emulator)
endif()
