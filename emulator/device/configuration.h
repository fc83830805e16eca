// The card that the emulator presents, and how it runs kernels.
#pragma once

#include "emulator/machine/launch.h"

namespace attnlab::emulator {

/// A GPU's limits. A processor is a streaming multiprocessor; shared memory is in bytes.
struct Card {
  static constexpr int threads_per_block = 1024, threads_per_processor = 2048;
  static constexpr int blocks_per_processor = 32, registers_per_processor = 65536;
  static constexpr int shared_without_opt_in = 48 << 10, reserved_shared = 1 << 10;
  static constexpr uint64_t memory_bytes = uint64_t{80} << 30;
  static constexpr Dim3 max_block{1024, 1024, 64}, max_grid{0x7FFFFFFF, 65535, 65535};

  int architecture;  ///< 80 for sm_80
  int processors;
  int shared_per_processor;
  int l2_bytes;

  int shared_with_opt_in() const { return shared_per_processor - reserved_shared; }
};

inline constexpr Card a100{
    .architecture = 80, .processors = 108, .shared_per_processor = 164 << 10, .l2_bytes = 40 << 20};
inline constexpr Card h100{
    .architecture = 90, .processors = 132, .shared_per_processor = 228 << 10, .l2_bytes = 50 << 20};

struct Configuration {
  /// Without one, the device is an A100 until it is told of code that needs an H100.
  std::optional<Card> card;
  Settings settings;
};

/// Reads the ATTNLAB_EMULATOR_* variables. Throws std::invalid_argument.
Configuration configuration_from_environment();

}  // namespace attnlab::emulator
