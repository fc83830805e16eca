// The device functions that only a GPU has: timing, emptying the L2 cache and measuring peak rates.
#include <algorithm>

#include "kernels/cuda/module/device.h"
#include "kernels/cuda/module/loads.h"

namespace attnlab::cuda {
namespace {

class Stopwatch {
 public:
  Stopwatch() {
    check(cudaEventCreate(&start_), "creating an event");
    check(cudaEventCreate(&stop_), "creating an event");
  }

  void start() const {
    // Keeps the GPU busy for about 0.1 ms while the host queues the work. Otherwise the host's
    // launch calls would be timed too.
    queue_delay(200'000, device_stream());
    check(cudaEventRecord(start_, device_stream()), "starting the timer");
  }

  double stop() const {
    check(cudaEventRecord(stop_, device_stream()), "stopping the timer");
    check(cudaEventSynchronize(stop_), "running on the device");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_, stop_), "reading the timer");
    return milliseconds * 1e-3;
  }

 private:
  cudaEvent_t start_ = nullptr, stop_ = nullptr;
};

const Stopwatch& stopwatch() {
  static const Stopwatch instance;
  return instance;
}

/// The best of several runs of `queue`, which returns how much work it has queued.
template <class Queue>
double best_rate(Queue queue) {
  double best = 0;
  for (int run = 0; run < 10; ++run) {
    stopwatch().start();
    const double amount = queue();
    best = std::max(best, amount / stopwatch().stop());
  }
  return best;
}

/// Memory to read through, `multiple` times the size of the L2 cache.
DeviceArray<char> beyond_cache(size_t multiple) {
  const size_t cache_blocks = device_attribute(cudaDevAttrL2CacheSize) / read_block_bytes;
  DeviceArray<char> memory(multiple * cache_blocks * read_block_bytes);
  check(cudaMemsetAsync(memory.data(), 0x5a, memory.size(), device_stream()), "filling");
  return memory;
}

/// Evicts by reading. A fill would leave dirty lines to be written back during the timed work.
attnlab_status evict_caches(attnlab_message* message) {
  return guarded(message, [] {
    static const DeviceArray<char> memory = beyond_cache(4);
    queue_read(memory.data(), memory.size(), device_stream());
  });
}

attnlab_status measure_flops(attnlab_dtype dtype, double* per_second, attnlab_message* message) {
  return guarded(message, [&] {
    const int blocks = 12 * device_attribute(cudaDevAttrMultiProcessorCount);
    *per_second = best_rate([&] { return queue_arithmetic(dtype, blocks, 4096, device_stream()); });
  });
}

attnlab_status measure_bandwidth(double* bytes_per_second, attnlab_message* message) {
  return guarded(message, [&] {
    const DeviceArray<char> memory = beyond_cache(32);
    *bytes_per_second = best_rate([&] {
      queue_read(memory.data(), memory.size(), device_stream());
      return static_cast<double>(memory.size());
    });
  });
}

}  // namespace

void add_own_functions(attnlab_device& device) {
  device.start_timer = [](attnlab_message* message) {
    return guarded(message, [] { stopwatch().start(); });
  };
  device.stop_timer = [](double* seconds, attnlab_message* message) {
    return guarded(message, [&] { *seconds = stopwatch().stop(); });
  };
  device.evict_caches = evict_caches;
  device.measure_flops = measure_flops;
  device.measure_bandwidth = measure_bandwidth;
}

}  // namespace attnlab::cuda
