// Each ceiling is the best of many short trials, since noise can only slow a trial down.
#include "kernels/cpu/limits.h"

#include <algorithm>
#include <chrono>

#include "core/device.h"
#include "core/host.h"
#include "core/parallel_for.h"
#include "kernels/cpu/targets.h"

namespace attnlab {
namespace {

/// The highest rate that `trial`, which returns the work it did, reaches within about `seconds`.
template <class Trial>
double best_rate(double seconds, const Trial& trial) {
  constexpr int min_trials = 4;
  double best = 0;
  for (int count = 0; count < min_trials || seconds > 0; ++count) {
    const auto start = std::chrono::steady_clock::now();
    const double work = trial(count);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, work / time.count());
    seconds -= time.count();
  }
  return best;
}

}  // namespace

double measure_cpu_flops(DType dtype, const KernelOptions& options) {
  constexpr int64_t rounds = 1 << 18;
  const cpu::Routines routines = cpu::choose_target(options.tuning).routines(dtype);
  const double flops = routines.spin(rounds) * options.threads;
  return best_rate(0.15, [&](int /*trial*/) {
    parallel_for(options.threads, options.threads, [&](int64_t, int) { routines.spin(rounds); });
    return flops;
  });
}

double measure_cpu_bandwidth(int threads) {
  constexpr int64_t mebibyte = 1 << 20;
  const int64_t bytes =
      std::clamp<int64_t>(12 * last_level_cache_bytes() / mebibyte, 256, 2048) * mebibyte;
  constexpr int64_t piece_floats = mebibyte / sizeof(float);
  static_assert(piece_floats % cpu::read_step == 0);

  const Memory memory = cpu_device().allocate(bytes);
  auto* const data = reinterpret_cast<float*>(memory.get());
  const auto each_piece = [&](const auto& action) {
    parallel_for(bytes / mebibyte, threads,
                 [&](int64_t piece, int /*thread*/) { action(data + piece * piece_floats); });
  };
  each_piece([](float* piece) { std::fill_n(piece, piece_floats, 1.0F); });

  const cpu::Routines routines = cpu::choose_target({}).routines(DType::f32);
  return best_rate(0.15, [&](int trial) {
    // Some processors read fastest with software prefetches, and others without.
    each_piece([&](const float* piece) { routines.read(piece, piece_floats, trial % 2 == 0); });
    return static_cast<double>(bytes);
  });
}

}  // namespace attnlab
