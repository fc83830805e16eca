// Instantiates the kernel for one SIMD target.
#include "kernels/cpu/simd/blocks.h"
#include "kernels/cpu/simd/decode.h"
#include "kernels/cpu/simd/dot_products.h"
#include "kernels/cpu/simd/prefill.h"
#include "kernels/cpu/simd/probes.h"
#include "kernels/cpu/targets.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {
namespace {

template <class Element, class Products>
void attend(const Operands& operands, const Task& task) {
  if (task.code_path == CodePath::prefill) {
    Prefill<Element, Products>(operands, task).run();
  } else {
    Decode<Element, Products>(operands, task).run();
  }
}

void join(const Operands& operands, const Split& split) { RowWriter(operands).join(split); }

template <class Element, class Products>
constexpr Routines instance{.tiling = {.panel_rows = panel_rows, .dim_step = dim_step<Products>},
                            .attend = attend<Element, Products>,
                            .join = join,
                            .convert = convert_row,
                            .spin = spin<Products>,
                            .read = read_all};

}  // namespace

Routines routines(DType /*dtype*/, const CacheFormat& kv_dtype) {
  if (kv_dtype.grouping)
    return kv_dtype.grouping->bits() == 8 ? instance<Q8, BlockProducts>
                                          : instance<Q4, BlockProducts>;
  if (kv_dtype == DType::fp8) return instance<Fp8, FloatProducts>;
  if (kv_dtype == DType::bf16) return instance<hwy::bfloat16_t, FloatProducts>;
  if (kv_dtype == DType::f16) return instance<hwy::float16_t, FloatProducts>;
  return instance<float, FloatProducts>;
}

#if HWY_TARGET == HWY_AVX3
Routines routines_with_bf16_dot(DType dtype, const CacheFormat& kv_dtype) {
  if (dtype == DType::bf16) {
    if (kv_dtype == DType::bf16) return instance<hwy::bfloat16_t, Bf16DotProducts>;
    if (kv_dtype == DType::fp8 && __builtin_cpu_supports("avx512vbmi")) {
      return instance<Fp8, Fp8DotProducts>;
    }
  }
  return routines(dtype, kv_dtype);
}
#endif

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
