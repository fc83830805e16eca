attnlab_check_includes(core reference kernels scenarios check bench serving)

file(GLOB commands CONFIGURE_DEPENDS *.cpp)
add_executable(attnlab ${commands})
target_link_libraries(attnlab PRIVATE attnlab_serving CLI11::CLI11)

# CLI11 is slow to compile and nothing here is hot: one unit, unoptimised.
set_target_properties(attnlab PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(attnlab PRIVATE -O0)
