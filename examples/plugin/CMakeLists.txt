# A kernel of your own, for check and sweep:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=<where attnlab is installed> && cmake --build build
#   attnlab check --plugin build/libplain.so
cmake_minimum_required(VERSION 3.25)
project(plain LANGUAGES C)

find_package(attnlab REQUIRED)

foreach(name plain listed)
  add_library(${name} MODULE ${name}.c)
  target_compile_options(${name} PRIVATE -O2)
  target_link_libraries(${name} PRIVATE attnlab::plugin m)
endforeach()

enable_testing()
add_test(NAME check COMMAND attnlab::attnlab check --plugin $<TARGET_FILE:plain> --level quick)
add_test(NAME sweep COMMAND attnlab::attnlab sweep --plugin $<TARGET_FILE:plain>
  --dtype f32 --context 256 --decode 1 --window 128)
