// Each ceiling comes from the faster of many short trials, since most noise slows a trial down.
#include "kernels/cpu/cpu_kernel.h"

#include <algorithm>
#include <ctime>
#include <numeric>

#include "core/run/device.h"
#include "core/support/host.h"
#include "core/support/parallel_for.h"
#include "kernels/cpu/targets.h"

namespace attnlab {
namespace {

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

/// The rates that `trial` returns within about 0.15 s, the slowest first.
template <class Trial>
std::vector<double> sorted_rates(const Trial& trial) {
  constexpr int min_trials = 4;
  const double end = seconds_on(CLOCK_MONOTONIC) + 0.15;
  std::vector<double> rates;
  for (int count = 0; count < min_trials || seconds_on(CLOCK_MONOTONIC) < end; ++count) {
    rates.push_back(trial(count));
  }
  std::sort(rates.begin(), rates.end());
  return rates;
}

}  // namespace

double measure_cpu_flops(DType dtype, const KernelOptions& options) {
  constexpr int64_t rounds = 1 << 18;
  const cpu::Routines routines = cpu::choose_target(options.tuning).routines(dtype, dtype);
  const int running = std::min(options.threads, hardware_threads());
  std::vector<double> thread_rates(running);
  // A thread's own clock stands still while it waits for a processor, as it does when the system
  // starts two threads on the same one.
  const std::vector<double> rates = sorted_rates([&](int /*trial*/) {
    parallel_for(running, running, [&](int64_t index, int /*thread*/) {
      const double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
      const double flops = routines.spin(rounds);
      thread_rates[index] = flops / (seconds_on(CLOCK_THREAD_CPUTIME_ID) - start);
    });
    return std::accumulate(thread_rates.begin(), thread_rates.end(), 0.0);
  });
  // Not the very best: in that trial, threads that share a core may have run one after the other.
  return rates[rates.size() * 3 / 4];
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

  const cpu::Routines routines = cpu::choose_target({}).routines(DType::f32, DType::f32);
  const std::vector<double> rates = sorted_rates([&](int trial) {
    const double start = seconds_on(CLOCK_MONOTONIC);
    // Some processors read fastest with software prefetches, and others without.
    each_piece([&](const float* piece) { routines.read(piece, piece_floats, trial % 2 == 0); });
    return static_cast<double>(bytes) / (seconds_on(CLOCK_MONOTONIC) - start);
  });
  return rates.back();
}

}  // namespace attnlab
