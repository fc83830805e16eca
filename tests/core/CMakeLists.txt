attnlab_test(core
  SOURCES cache_format_test.cpp case_file_test.cpp child_process_test.cpp csv_test.cpp dtype_test.cpp dump_test.cpp file_test.cpp
    layout_test.cpp page_map_test.cpp parallel_for_test.cpp quantity_test.cpp step_test.cpp terms_test.cpp
  LIBRARIES attnlab_core)
