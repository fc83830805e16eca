add_library(attnlab_probe_forms STATIC comparison.cpp forms.cpp)
target_include_directories(attnlab_probe_forms PUBLIC ${PROJECT_SOURCE_DIR})

add_library(attnlab_probe_objects OBJECT device.cu main.cpp)
target_link_libraries(attnlab_probe_objects PUBLIC attnlab_probe_forms fmt::fmt)
# Plain sm_90 PTX also runs on later GPUs.
set_target_properties(attnlab_probe_objects PROPERTIES CUDA_ARCHITECTURES "80;90")

# Any other GPU gets the PTX for sm_80, in which these forms are absent.
add_library(attnlab_probe_hopper OBJECT hopper.cu)
target_link_libraries(attnlab_probe_hopper PUBLIC attnlab_probe_forms)
set_target_properties(attnlab_probe_hopper PROPERTIES CUDA_ARCHITECTURES "80;90a")

add_executable(attnlab-probe-gpu)
target_link_libraries(attnlab-probe-gpu PRIVATE attnlab_probe_objects attnlab_probe_hopper CUDA::cudart_static)
add_executable(attnlab-probe-emulator)
target_link_libraries(attnlab-probe-emulator PRIVATE attnlab_probe_objects attnlab_probe_hopper attnlab_emulator)
set_target_properties(attnlab-probe-gpu attnlab-probe-emulator PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
