# The package holds a whole installation: bin/, lib/ and include/ lie beside its modules.

attnlab_check_includes(core reference kernels emulator scenarios check bench serving)

find_package(Python 3.10 REQUIRED GLOBAL COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
set(Python_EXECUTABLE ${Python_EXECUTABLE} PARENT_SCOPE)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# STABLE_ABI takes effect only when scripts/make-wheel asks for it.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN attnlab
  src/arrays.cpp src/attention.cpp src/calls.cpp src/checks.cpp src/emulator.cpp src/module.cpp
  src/python_kernel.cpp src/serving.cpp src/timing.cpp)
get_target_property(nanobind _core LINK_LIBRARIES)
target_link_libraries(_core PRIVATE attnlab_serving attnlab_interpreter)
attnlab_optimise(-Og _core)
target_compile_options(${nanobind} PRIVATE -w)
set_target_properties(${nanobind} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(LINUX)
  # PyTorch has other versions of fmt and more in the same process.
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
endif()

# A process keeps the first libstdc++ that it loads, so that must be the newest. conda's Python names
# its environment's in an RPATH, which the loader applies to this module unless the module has a
# RUNPATH. So the module gets a RUNPATH only where the environment's is older than the compiler's.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
  OUTPUT_VARIABLE compilers OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH ${compilers} compilers)
cmake_path(REPLACE_FILENAME Python_STDLIB libstdc++.so.6 OUTPUT_VARIABLE environments)
file(REAL_PATH ${environments} environments)
string(REGEX MATCH "6\\.0\\.[0-9]+$" compilers ${compilers})
string(REGEX MATCH "6\\.0\\.[0-9]+$" environments ${environments})
if(environments AND environments VERSION_LESS compilers)
  target_link_options(_core PRIVATE LINKER:--enable-new-dtags)
elseif(LINUX)
  target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
endif()

# With build/python on PYTHONPATH, the build tree imports as the package.
set(package ${CMAKE_CURRENT_BINARY_DIR}/attnlab)
set_target_properties(_core PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
file(GLOB modules CONFIGURE_DEPENDS attnlab/*.py attnlab/*.pyi attnlab/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(path ${modules} ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  set_property(TARGET _core PROPERTY INSTALL_RPATH $ORIGIN/lib)
  set_property(TARGET attnlab APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib)
  if(ATTNLAB_HAS_CUDA)
    set_property(TARGET attnlab_emulator APPEND PROPERTY INSTALL_RPATH $ORIGIN)
    install(TARGETS attnlab_emulator RUNTIME_DEPENDENCY_SET carried LIBRARY DESTINATION lib)
  endif()
  install(TARGETS _core attnlab RUNTIME_DEPENDENCY_SET carried
    LIBRARY DESTINATION . RUNTIME DESTINATION bin)
  # The compiler's runtimes stay the machine's own.
  install(RUNTIME_DEPENDENCY_SET carried
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so"
    LIBRARY DESTINATION lib)
endif()
