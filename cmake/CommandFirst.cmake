# The rest of a build tree that has only the command. A request for more configures the tree in full
# and passes the request on. The command's objects are the same either way, so none is built twice.

set(configure_in_full ${CMAKE_COMMAND} -E env --unset=ATTNLAB_COMMAND_FIRST
  ${CMAKE_COMMAND} --log-level=NOTICE ${PROJECT_BINARY_DIR})

function(attnlab_pass_on name target)
  add_custom_target(${name} ${ARGN}
    COMMAND ${configure_in_full}
    COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target ${target}
    COMMENT "Looking for CUDA, to build '${target}'" USES_TERMINAL VERBATIM)
  # The outer build must be idle while the inner one runs.
  add_dependencies(${name} attnlab)
endfunction()

attnlab_pass_on(everything all ALL)
attnlab_pass_on(cuda-modules cuda-modules)
attnlab_pass_on(gpu-bundle gpu-bundle)

install(CODE "
  execute_process(COMMAND \"${CMAKE_COMMAND}\" --build \"${PROJECT_BINARY_DIR}\" COMMAND_ERROR_IS_FATAL ANY)
  include(\"${PROJECT_BINARY_DIR}/cmake_install.cmake\")")
