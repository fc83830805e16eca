attnlab_test(bench SOURCES measure_test.cpp summary_test.cpp workload_test.cpp LIBRARIES attnlab_bench)
