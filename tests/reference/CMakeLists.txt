attnlab_test(reference SOURCES oracle_test.cpp properties_test.cpp LIBRARIES attnlab_check)
