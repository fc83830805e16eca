# attnlab_simd_sources(TARGET files...)
#
# Adds the files to TARGET once for each Highway target of this architecture. Highway enables the
# instructions function by function, so no flag can leak them into code that targets share.
function(attnlab_simd_sources target)
  set(simd_targets SCALAR)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
    list(APPEND simd_targets AVX2 AVX3)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    list(APPEND simd_targets NEON)
  endif()
  foreach(simd ${simd_targets})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${simd}>)
  endforeach()
  # The widest takes longest to compile, so it starts first.
  list(REVERSE simd_targets)
  foreach(simd ${simd_targets})
    add_library(${target}_${simd} OBJECT ${ARGN})
    target_link_libraries(${target}_${simd} PRIVATE attnlab_core hwy::hwy)
    target_compile_definitions(${target}_${simd} PRIVATE
      HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_${simd})
  endforeach()
endfunction()

attnlab_library(cpu_kernel
  FOLDERS .
  USES core
  PRIVATE hwy::hwy)
attnlab_simd_sources(attnlab_cpu_kernel simd/routines.cpp)
