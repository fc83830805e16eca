attnlab_test(bench
  SOURCES contest_test.cpp host_work_test.cpp measure_test.cpp summary_test.cpp workload_test.cpp
  LIBRARIES attnlab_bench)
