add_library(attnlab_probe_forms STATIC comparison.cpp forms.cpp)
target_include_directories(attnlab_probe_forms PUBLIC ${PROJECT_SOURCE_DIR})

add_library(attnlab_probe_objects OBJECT device.cu main.cpp)
target_link_libraries(attnlab_probe_objects PUBLIC attnlab_probe_forms fmt::fmt)
# Plain sm_90 PTX also runs on later GPUs.
set_target_properties(attnlab_probe_objects PROPERTIES CUDA_ARCHITECTURES "80;90")

add_executable(attnlab-probe-gpu)
target_link_libraries(attnlab-probe-gpu PRIVATE attnlab_probe_objects CUDA::cudart_static)
add_executable(attnlab-probe-emulator)
target_link_libraries(attnlab-probe-emulator PRIVATE attnlab_probe_objects attnlab_emulator)
set_target_properties(attnlab-probe-gpu attnlab-probe-emulator PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
