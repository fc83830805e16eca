// Run-time dispatch. A plan holds its own function pointers, so forcing a target affects no other.
#pragma once

#include <string>
#include <vector>

#include "kernels/cpu/workspace.h"

namespace attnlab::cpu {

/// Whether a format's rows are written by its codec, and not as a plain dtype.
inline bool is_encoded(const CacheFormat& format) { return feature_of(format) != 0; }

/// Of q8_0 and q4_0.
inline constexpr int64_t block_dims = 32;

/// What the products load: the cache's own format, or float32 if its rows are first unpacked into
/// scratch.
CacheFormat loaded_format(const Layer& layer);

/// A row of `dim` elements is divided by `scale` on its way into the cache.
struct Conversion {
  DType from = DType::f32;
  DType to = DType::f32;
  double scale = 1;
  int64_t dim = 0;
};

using ConvertRow = void (*)(const Conversion&, const std::byte* from, std::byte* to);

/// One SIMD target's code for one dtype and one loaded_format.
struct Routines {
  Tiling tiling;
  void (*attend)(const Operands&, const Task&) = nullptr;
  void (*join)(const Operands&, const Split&) = nullptr;
  ConvertRow convert = nullptr;
  /// Does nothing but multiply-adds, and returns how many floating-point operations they were.
  double (*spin)(int64_t rounds) = nullptr;
  /// Does nothing but read. `count` is a multiple of read_step.
  float (*read)(const float* data, int64_t count, bool prefetch) = nullptr;
};

inline constexpr int64_t read_step = 1 << 14;

struct Target {
  std::string name;
  Routines (*routines)(DType dtype,
                       const CacheFormat& kv_dtype) =
      nullptr;  ///< null if this machine cannot run the target
};

/// Those that this machine can run, the best first.
std::vector<Target> available_targets();

/// Throws BadInput for an unknown option or target, and Unsupported for one that the machine lacks.
Target choose_target(const Tuning& tuning);

// simd/routines.cpp defines these, in the namespace that Highway names for each target.
namespace N_AVX3 {
Routines routines(DType dtype, const CacheFormat& kv_dtype);
Routines routines_with_bf16_dot(DType dtype, const CacheFormat& kv_dtype);
}  // namespace N_AVX3
namespace N_AVX2 {
Routines routines(DType dtype, const CacheFormat& kv_dtype);
}
namespace N_NEON {
Routines routines(DType dtype, const CacheFormat& kv_dtype);
}
namespace N_SCALAR {
Routines routines(DType dtype, const CacheFormat& kv_dtype);
}

}  // namespace attnlab::cpu
