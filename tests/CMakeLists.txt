# A test for each file, so that they run side by side, and another for the long tests in it.
function(attnlab_pytest label)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FILES;ENVIRONMENT")
  list(APPEND arg_ENVIRONMENT
    PYTHONPATH=${PROJECT_BINARY_DIR}/python OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1)
  foreach(file ${arg_FILES})
    cmake_path(GET file STEM name)
    set(pytest ${Python_EXECUTABLE} -m pytest -q ${file} -m)
    add_test(NAME ${label}.${name} COMMAND ${pytest} "not long")
    set_tests_properties(${label}.${name} PROPERTIES
      LABELS ${label} TIMEOUT 900 ENVIRONMENT "${arg_ENVIRONMENT}")
    file(STRINGS ${file} has_long REGEX "mark\\.long")
    if(has_long)
      add_test(NAME ${label}.${name}.long COMMAND ${pytest} long)
      set_tests_properties(${label}.${name}.long PROPERTIES
        LABELS "${label};long" TIMEOUT 7200 ENVIRONMENT "${arg_ENVIRONMENT}")
    endif()
  endforeach()
endfunction()

foreach(folder emulator core reference kernels scenarios bench check faults gate serving cli release)
  add_subdirectory(${folder})
endforeach()
if(ATTNLAB_PYTHON)
  add_subdirectory(counts)
  add_subdirectory(bundle)
  add_subdirectory(docs)
  add_subdirectory(python)
endif()
