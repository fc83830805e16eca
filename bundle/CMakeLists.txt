# `cmake --build build --target gpu-bundle` makes build/gpu-bundle and its archive, which
# docs/gpu-bundle.md describes. It is an installation of a component that a plain install leaves out.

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
install(FILES steps.sh pytorch_peers.py sweep_rows.py table.py torch_checks.py
  formats.toml pages.toml points.toml terms.toml ${CMAKE_CURRENT_BINARY_DIR}/tiles.toml
  DESTINATION . ${component})
install(FILES ${PROJECT_SOURCE_DIR}/docs/gpu-bundle.md DESTINATION . RENAME README.md ${component})

# The GPU machine's Python is seldom this build's, so the package's module is built once more, for
# the stable ABI. nanobind_add_module can do that only for the Python that the build has found.
set(ATTNLAB_BUNDLE_PYTHON_HEADERS "" CACHE PATH "Python.h's folder in a Python 3.12 or later")
if(ATTNLAB_PYTHON AND ATTNLAB_BUNDLE_PYTHON_HEADERS)
  get_target_property(sources _core SOURCES)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/python/)
  set(nanobind_source ${NB_DIR}/src/nb_combined.cpp)
  set_source_files_properties(${nanobind_source} PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-w;-fno-strict-aliasing")
  add_library(stable_core MODULE EXCLUDE_FROM_ALL ${sources} ${nanobind_source})
  target_include_directories(stable_core SYSTEM PRIVATE
    ${ATTNLAB_BUNDLE_PYTHON_HEADERS} ${NB_DIR}/include ${NB_DIR}/ext/robin_map/include)
  target_compile_definitions(stable_core PRIVATE Py_LIMITED_API=0x030C0000 NB_DOMAIN=attnlab)
  target_link_libraries(stable_core PRIVATE attnlab_serving attnlab_interpreter)
  target_link_options(stable_core PRIVATE LINKER:--exclude-libs,ALL)
  attnlab_optimise(-Og stable_core)
  set_target_properties(stable_core PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} INSTALL_RPATH $ORIGIN/../../lib
    CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  install(TARGETS stable_core LIBRARY DESTINATION python/attnlab ${component})
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/attnlab DESTINATION python ${component}
    FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
  install(FILES ${PROJECT_SOURCE_DIR}/examples/python/torch_attention.py DESTINATION python ${component})
  list(APPEND modules stable_core)
endif()

add_custom_target(gpu-bundle
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}/bin ${folder}/lib ${folder}/python
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component gpu-bundle --prefix ${folder} --strip
  COMMAND ${CMAKE_COMMAND} -E tar czf ${folder}.tar.gz gpu-bundle
  WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
  VERBATIM)
add_dependencies(gpu-bundle ${programs} ${modules})
