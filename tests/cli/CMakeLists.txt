attnlab_test(cli
  SOURCES attend_test.cpp bad_input_test.cpp checkout_test.cpp list_test.cpp sweep_test.cpp
  LIBRARIES attnlab_bench)
target_compile_definitions(cli_test PRIVATE ATTNLAB_PROGRAM="$<TARGET_FILE:attnlab>")
add_dependencies(cli_test attnlab cuda-modules)
