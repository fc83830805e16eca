// In CUDA mode, clang 14 crashes on the constrained members of libstdc++'s std::pair, which
// googletest's maps instantiate. This gives it the std::pair for compilers without concepts.
#pragma once

#include <compare>

#pragma push_macro("__cpp_lib_concepts")
#undef __cpp_lib_concepts
#include_next <bits/stl_pair.h>
#pragma pop_macro("__cpp_lib_concepts")
