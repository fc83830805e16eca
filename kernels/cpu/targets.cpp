#include "kernels/cpu/targets.h"

#include <fmt/format.h>
#include <hwy/targets.h>

#include "core/support/error.h"

namespace attnlab::cpu {
namespace {

std::vector<Target> detect_targets() {
  [[maybe_unused]] const int64_t supported = hwy::SupportedTargets();
  Target avx512_bf16{"avx512-bf16"};
  Target avx512{"avx512"};
  Target avx2{"avx2"};
  Target neon{"neon"};
#if HWY_ARCH_X86_64
  if ((supported & HWY_AVX2) != 0) avx2.routines = N_AVX2::routines;
  if ((supported & HWY_AVX3) != 0) {
    avx512.routines = N_AVX3::routines;
    if (__builtin_cpu_supports("avx512bf16")) avx512_bf16.routines = N_AVX3::routines_with_bf16_dot;
  }
#elif HWY_ARCH_ARM_A64
  if ((supported & HWY_NEON) != 0) neon.routines = N_NEON::routines;
#endif
  return {avx512_bf16, avx512, avx2, neon, {"portable", N_SCALAR::routines}};
}

const std::vector<Target>& known_targets() {
  static const std::vector<Target> targets = detect_targets();
  return targets;
}

}  // namespace

CacheFormat loaded_format(const Layer& layer) {
  const std::string name = to_text(layer.kv_dtype);
  const bool is_in_blocks = (name == "q8_0" || name == "q4_0") && layer.v_dim % block_dims == 0;
  return is_encoded(layer.kv_dtype) && !is_in_blocks ? DType::f32 : layer.kv_dtype;
}

std::vector<Target> available_targets() {
  std::vector<Target> targets = known_targets();
  std::erase_if(targets, [](const Target& target) { return target.routines == nullptr; });
  return targets;
}

Target choose_target(const Tuning& tuning) {
  for (const auto& option : tuning) {
    if (option.first != "simd") {
      throw BadInput("kernel cpu has no tuning option '{}': expected simd", option.first);
    }
  }
  if (tuning.empty()) return available_targets().front();

  const std::string& name = tuning.at("simd");
  std::vector<std::string> names;
  for (const Target& target : known_targets()) {
    names.push_back(target.name);
    if (target.name != name) continue;
    if (target.routines == nullptr) throw Unsupported("this processor cannot run simd={}", name);
    return target;
  }
  throw BadInput("kernel cpu has no simd target '{}': expected one of {}", name,
                 fmt::join(names, ", "));
}

}  // namespace attnlab::cpu
