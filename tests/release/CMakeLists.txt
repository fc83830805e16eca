# Holds today's build to what each release made public. README.md says how to add a release.
if(NOT ATTNLAB_PYTHON)
  return()
endif()

add_custom_target(release_programs DEPENDS attnlab cuda-modules)

# Gives a target a release's headers in place of today's, and a folder for conftest.py to find.
function(build_against release target source)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${release})
  cmake_path(GET source STEM name)
  target_sources(${target} PRIVATE ${source})
  target_include_directories(${target} BEFORE PRIVATE frozen/${release}/include)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" CUDA_ARCHITECTURES 80
    LIBRARY_OUTPUT_DIRECTORY ${folder} RUNTIME_OUTPUT_DIRECTORY ${folder}
    COMPILE_WARNING_AS_ERROR OFF EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(release_programs ${target})
endfunction()

file(GLOB releases RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/frozen CONFIGURE_DEPENDS frozen/*)
foreach(release ${releases})
  set(examples frozen/${release}/examples)
  add_library(plain_${release} MODULE)
  build_against(${release} plain_${release} ${examples}/plain.c)
  target_link_libraries(plain_${release} PRIVATE m)
  add_library(sized_${release} MODULE)
  build_against(${release} sized_${release} sized_plugin.c)
  if(ATTNLAB_HAS_CUDA)
    add_library(warp_${release} MODULE)
    build_against(${release} warp_${release} ${examples}/warp.cu)
    target_link_libraries(warp_${release} PRIVATE attnlab::emulator)
    add_executable(transpose_${release})
    build_against(${release} transpose_${release} ${examples}/transpose.cu)
    target_link_libraries(transpose_${release} PRIVATE attnlab::emulator)
  endif()
endforeach()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
attnlab_pytest(release FILES ${files} ENVIRONMENT
  ATTNLAB_PROGRAM=$<TARGET_FILE:attnlab>
  ATTNLAB_HAS_CUDA=$<BOOL:${ATTNLAB_HAS_CUDA}>
  RELEASE_BUILDS=${CMAKE_CURRENT_BINARY_DIR}
  CC=${CMAKE_C_COMPILER})
