# A CUDA kernel of your own, linked once for a GPU and once for the emulator:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=<where attnlab is installed> && cmake --build build
#   attnlab check --plugin build/libwarp_emulator.so
#   attnlab check --plugin build/libwarp_gpu.so
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES 80)
project(warp LANGUAGES CXX CUDA)

find_package(attnlab REQUIRED)

add_library(warp_gpu MODULE warp.cu)
target_link_libraries(warp_gpu PRIVATE attnlab::plugin)

add_library(warp_emulator MODULE warp.cu)
set_target_properties(warp_emulator PROPERTIES CUDA_RUNTIME_LIBRARY None)
target_link_libraries(warp_emulator PRIVATE attnlab::plugin attnlab::emulator)

enable_testing()
add_test(NAME check COMMAND attnlab::attnlab check --plugin $<TARGET_FILE:warp_emulator> --level quick)
add_test(NAME sweep COMMAND attnlab::attnlab sweep --plugin $<TARGET_FILE:warp_emulator>
  --context 64 --decode 1 --window 32)
