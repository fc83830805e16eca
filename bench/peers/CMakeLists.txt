set(ATTNLAB_PEERS "" CACHE PATH "Build the peers from the libraries that scripts/install-peers put here")
if(NOT ATTNLAB_PEERS)
  return()
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
add_library(attnlab_peer_plugin OBJECT dense_cache.cpp plugin.cpp query_tiles.cpp step.cpp)
target_link_libraries(attnlab_peer_plugin PUBLIC attnlab_core OpenMP::OpenMP_CXX)
add_custom_target(peers DEPENDS attnlab)

# attnlab_peer(NAME LIBRARIES...)
#
# The plugin lib/libpeer_NAME.so, and bin/peer-NAME, which starts a worker on it.
function(attnlab_peer name)
  set(prefix ${ATTNLAB_PEERS}/${name})
  list(TRANSFORM ARGN REPLACE ".+" "${prefix}/lib/lib\\0.so" OUTPUT_VARIABLE libraries)
  add_library(peer_${name} MODULE ${name}.cpp)
  target_link_libraries(peer_${name} PRIVATE attnlab_peer_plugin ${libraries})
  # Searched last, or PyTorch's fmt would hide ours.
  target_compile_options(peer_${name} PRIVATE -idirafter${prefix}/include)
  set_target_properties(peer_${name} PROPERTIES SKIP_BUILD_RPATH ON)
  add_dependencies(peers peer_${name})

  set(plugin ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libpeer_${name}.so)
  configure_file(worker.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/peer-${name} @ONLY)
endfunction()

attnlab_peer(ggml ggml-base ggml-cpu)
attnlab_peer(onednn dnnl)
attnlab_peer(onnxruntime onnxruntime)
attnlab_peer(openvino openvino)
attnlab_peer(pytorch torch_cpu c10)
