attnlab_pytest(bundle FILES ${CMAKE_CURRENT_SOURCE_DIR}/test_run.py ${CMAKE_CURRENT_SOURCE_DIR}/test_table.py)
