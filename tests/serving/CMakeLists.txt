attnlab_test(serving
  SOURCES cache_check_test.cpp cache_set_test.cpp replay_test.cpp scheduler_test.cpp trace_test.cpp
    tune_test.cpp
  LIBRARIES attnlab_serving)
target_compile_definitions(serving_test PRIVATE ATTNLAB_PROGRAM="$<TARGET_FILE:attnlab>")
add_dependencies(serving_test attnlab)

attnlab_test(threads SOURCES threads_test.cpp LIBRARIES attnlab_core)
