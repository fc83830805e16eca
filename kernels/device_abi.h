// The device that a CUDA module hands to the host program. Not installed: users' plugins borrow it.
#pragma once

#include <attnlab/emulator.h>
#include <attnlab/plugin.h>

struct attnlab_device_info {
  char hardware[256];
  char toolchain[64];
  void* stream;
};

/// Copies and fills are ordered on the stream and complete before they return.
struct attnlab_device {
  size_t size;
  /// ATTNLAB_UNSUPPORTED where this machine has no such device.
  attnlab_status (*open)(attnlab_device_info*, attnlab_message*);
  attnlab_status (*free_bytes)(uint64_t* bytes, attnlab_message*);
  attnlab_status (*allocate)(size_t bytes, void** memory, attnlab_message*);
  void (*release)(void* memory);
  /// Either side may be in host or in device memory.
  attnlab_status (*copy)(void* to, const void* from, size_t bytes, attnlab_message*);
  attnlab_status (*fill)(void* to, uint8_t value, size_t bytes, attnlab_message*);
  /// Waits for the stream, and reports a fault of any kernel on it.
  attnlab_status (*synchronize)(attnlab_message*);
  /// What is queued between these two becomes a CUDA graph.
  attnlab_status (*begin_capture)(attnlab_message*);
  attnlab_status (*end_capture)(void** graph, attnlab_message*);
  attnlab_status (*launch_graph)(void* graph, attnlab_message*);
  void (*release_graph)(void* graph);

  // Hardware only; null in the emulator's module.
  attnlab_status (*start_timer)(attnlab_message*);
  attnlab_status (*stop_timer)(double* seconds, attnlab_message*);
  attnlab_status (*evict_caches)(attnlab_message*);
  attnlab_status (*measure_flops)(attnlab_dtype, double* per_second, attnlab_message*);
  attnlab_status (*measure_bandwidth)(double* bytes_per_second, attnlab_message*);

  // Emulator only; null in the hardware's module.
  void (*take_counters)(attnlab_emulator_counters*);
  decltype(attnlab_emulator_read_coverage)* read_coverage;
  void (*set_multiprocessors)(int);
};
