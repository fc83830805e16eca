if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cpu/CMakeLists.txt)
  add_subdirectory(cpu)
endif()

attnlab_library(kernels
  SOURCES module.cpp module_device.cpp module_kernel.cpp registry.cpp
  USES core
  PRIVATE $<TARGET_NAME_IF_EXISTS:attnlab_cpu_kernel> ${CMAKE_DL_LIBS})

if(TARGET attnlab_cuda_emulator)
  add_dependencies(attnlab_kernels attnlab_cuda_gpu attnlab_cuda_emulator)
endif()
target_compile_definitions(attnlab_kernels PRIVATE ATTNLAB_HAS_CUDA=$<TARGET_EXISTS:attnlab_cuda_emulator>)
