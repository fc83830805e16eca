attnlab_test(kernels
  SOURCES attend_test.cpp caches_test.cpp kernel_suite.cpp merge_test.cpp
  LIBRARIES attnlab_kernels attnlab_reference)

foreach(folder cpu cuda)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
