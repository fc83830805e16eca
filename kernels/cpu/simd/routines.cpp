// Instantiates the kernel for one SIMD target.
#include "kernels/cpu/simd/decode.h"
#include "kernels/cpu/simd/prefill.h"
#include "kernels/cpu/simd/probes.h"
#include "kernels/cpu/targets.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {
namespace {

template <class Element, class Products>
void attend(const Job& job, const Task& task) {
  if (task.path == Path::prefill) {
    Prefill<Element, Products>(job, task).run();
  } else {
    Decode<Element, Products>(job, task).run();
  }
}

template <class Element>
void join(const Job& job, const Split& split) {
  RowWriter<Element>(job).join(split);
}

template <class Element, class Products>
constexpr Routines instance{.tiling = {.panel_rows = panel_rows, .dim_step = dim_step},
                            .attend = attend<Element, Products>,
                            .join = join<Element>,
                            .spin = spin<Products>,
                            .read = read_all};

}  // namespace

Routines routines(DType dtype) {
  if (dtype == DType::bf16) return instance<hwy::bfloat16_t, FloatProducts>;
  if (dtype == DType::f16) return instance<hwy::float16_t, FloatProducts>;
  return instance<float, FloatProducts>;
}

#if HWY_TARGET == HWY_AVX3
Routines routines_with_bf16_dot(DType dtype) {
  return dtype == DType::bf16 ? instance<hwy::bfloat16_t, Bf16DotProducts> : routines(dtype);
}
#endif

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
