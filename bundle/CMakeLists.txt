# `cmake --build build --target gpu-bundle` makes build/gpu-bundle, which docs/gpu-bundle.md describes.
# It is an installation of a component that a plain install leaves out.

if(NOT ATTNLAB_HAS_CUDA OR NOT ATTNLAB_TESTS)
  return()
endif()

set(programs attnlab kernels_test cuda_test attnlab-probe-emulator attnlab-probe-gpu)
set(modules attnlab_cuda_gpu attnlab_cuda_emulator)
set(component COMPONENT gpu-bundle EXCLUDE_FROM_ALL)
set(folder ${PROJECT_BINARY_DIR}/gpu-bundle)

# A grid for each row of the kernel's own table.
set(table ${PROJECT_SOURCE_DIR}/kernels/cuda/hopper/tiles.h)
set(row "^ *{.dim = ([0-9]+), .rows = ([0-9]+), .keys = ([0-9]+), .stages = ([0-9]+)},$")
file(STRINGS ${table} grids REGEX "${row}")
list(TRANSFORM grids REPLACE "${row}" "\n[[sweep]]\nhead_dim = \\1\ntuning = \"tile=\\2x\\3x\\4\"")
list(JOIN grids "\n" grids)
configure_file(tiles.toml.in tiles.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})

set_property(TARGET ${programs} APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib)
set_property(TARGET attnlab_emulator APPEND PROPERTY INSTALL_RPATH $ORIGIN)
install(TARGETS ${programs} attnlab_emulator RUNTIME_DEPENDENCY_SET bundled
  RUNTIME DESTINATION bin ${component}
  LIBRARY DESTINATION lib ${component})
install(TARGETS ${modules} RUNTIME_DEPENDENCY_SET bundled
  LIBRARY DESTINATION lib/attnlab ${component})
# The C and C++ runtimes stay the machine's own: they only work with its loader.
install(RUNTIME_DEPENDENCY_SET bundled
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so"
  LIBRARY DESTINATION lib ${component})
install(PROGRAMS run DESTINATION . ${component})
install(FILES fp8.toml points.toml pytorch_peers.py ${CMAKE_CURRENT_BINARY_DIR}/tiles.toml
  DESTINATION . ${component})
install(FILES ${PROJECT_SOURCE_DIR}/docs/gpu-bundle.md DESTINATION . RENAME README.md ${component})

add_custom_target(gpu-bundle
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}/bin ${folder}/lib
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component gpu-bundle --prefix ${folder} --strip
  VERBATIM)
add_dependencies(gpu-bundle ${programs} ${modules})
