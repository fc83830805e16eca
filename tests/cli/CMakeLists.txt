attnlab_test(cli
  SOURCES attend_test.cpp bad_input_test.cpp checkout_test.cpp list_test.cpp sweep_test.cpp
    terms_test.cpp
  LIBRARIES attnlab_bench)
add_library(listed MODULE ${PROJECT_SOURCE_DIR}/examples/plugin/listed.c)
target_link_libraries(listed PRIVATE attnlab::plugin m)
target_compile_definitions(cli_test PRIVATE ATTNLAB_PROGRAM="$<TARGET_FILE:attnlab>"
  LISTED_PLUGIN="$<TARGET_FILE:listed>")
add_dependencies(cli_test attnlab cuda-modules listed)
