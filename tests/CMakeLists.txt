foreach(folder emulator core reference kernels scenarios bench conformance faults gate serving cli)
  add_subdirectory(${folder})
endforeach()
