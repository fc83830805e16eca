// What nvcc has and clang's CUDA headers lack, for clang-tidy.
#pragma once

template <class T>
__device__ void __stwb(T* to, T value);
