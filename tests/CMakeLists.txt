foreach(folder emulator core reference kernels scenarios bench cli)
  add_subdirectory(${folder})
endforeach()
