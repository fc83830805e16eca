foreach(folder emulator core reference kernels scenarios bench gate serving cli)
  add_subdirectory(${folder})
endforeach()
