attnlab_test(reference SOURCES oracle_test.cpp properties_test.cpp visible_keys_test.cpp LIBRARIES attnlab_check)
