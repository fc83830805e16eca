# The command, and what users build against: attnlab::plugin and, with CUDA, attnlab::emulator.
# The folders are bin and lib on every system, because the command finds its modules in ../lib.

include(CMakePackageConfigHelpers)

install(TARGETS attnlab EXPORT attnlab DESTINATION bin)
install(TARGETS attnlab_plugin EXPORT attnlab)
install(DIRECTORY include/ DESTINATION include)
if(ATTNLAB_HAS_CUDA)
  install(TARGETS attnlab_emulator EXPORT attnlab DESTINATION lib)
  install(TARGETS attnlab_cuda_gpu attnlab_cuda_emulator DESTINATION lib/attnlab)
endif()

install(EXPORT attnlab NAMESPACE attnlab:: FILE attnlabConfig.cmake DESTINATION lib/cmake/attnlab)
write_basic_package_version_file(attnlabConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/attnlabConfigVersion.cmake DESTINATION lib/cmake/attnlab)
