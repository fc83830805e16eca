// clang 14 includes this header, which CUDA 13 no longer has. In its place stand the few things
// that clang-tidy needs to parse the project's .cu files.
#pragma once

template <class T>
__device__ void __stwb(T* address, T value);

template <class... Arguments>
__device__ void __nv_tex_surf_handler(const char* name, Arguments... arguments);
