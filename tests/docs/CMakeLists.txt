add_test(NAME docs.test_tutorial
  COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_tutorial.py)
set_tests_properties(docs.test_tutorial PROPERTIES LABELS docs TIMEOUT 600
  ENVIRONMENT_MODIFICATION PATH=path_list_prepend:$<TARGET_FILE_DIR:attnlab>)
