# A CUDA program that runs without a GPU:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=<where attnlab is installed> && cmake --build build
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES 80)
project(transpose LANGUAGES CXX CUDA)

find_package(attnlab REQUIRED)

add_executable(transpose transpose.cu)
# The emulator takes the place of the CUDA runtime, and brings the nvcc flags that it needs.
set_target_properties(transpose PROPERTIES CUDA_RUNTIME_LIBRARY None)
target_link_libraries(transpose PRIVATE attnlab::emulator)

enable_testing()
add_test(NAME transpose COMMAND transpose)
