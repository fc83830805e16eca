attnlab_test(gate
  SOURCES
    compare_test.cpp merge_test.cpp paired_test.cpp race_test.cpp report_test.cpp
    results_table_test.cpp rivals_test.cpp timing_gate_test.cpp worker_test.cpp
  LIBRARIES attnlab_serving)

add_library(unruly_plugin MODULE unruly_plugin.c)
target_link_libraries(unruly_plugin PRIVATE attnlab::plugin)

add_executable(scripted_worker scripted_worker.cpp)
target_link_libraries(scripted_worker PRIVATE attnlab_core)
target_compile_options(scripted_worker PRIVATE -O0)

target_compile_definitions(gate_test PRIVATE
  ATTNLAB_PROGRAM="$<TARGET_FILE:attnlab>"
  UNRULY_PLUGIN="$<TARGET_FILE:unruly_plugin>"
  SCRIPTED_WORKER="$<TARGET_FILE:scripted_worker>")
add_dependencies(gate_test attnlab unruly_plugin scripted_worker)
