// The card that the emulator presents, and how it runs kernels.
#pragma once

#include "emulator/machine/launch.h"

namespace attnlab::emulator {

/// A GPU's limits. A processor is a streaming multiprocessor; shared memory is in bytes.
struct Card {
  static constexpr int threads_per_block = 1024, registers_per_processor = 65536;
  static constexpr int shared_without_opt_in = 48 << 10;
  static constexpr uint64_t memory_bytes = uint64_t{80} << 30;
  static constexpr Dim3 max_block{1024, 1024, 64}, max_grid{0x7FFFFFFF, 65535, 65535};

  int architecture;  ///< 80 for sm_80
  int processors;
  int threads_per_processor, blocks_per_processor;
  int shared_per_processor;
  int l2_bytes;

  int reserved_shared() const { return architecture >= 80 ? 1 << 10 : 0; }
  int shared_with_opt_in() const { return shared_per_processor - reserved_shared(); }
  bool has_clusters() const { return architecture >= 90; }
};

/// Throws std::invalid_argument, which lists those that there are.
Card card_for(int architecture);

struct Configuration {
  /// Without one, the device is an sm_80 until it is told of code that needs sm_90.
  std::optional<int> architecture;
  /// In place of the card's own number.
  std::optional<int> processors;
  Settings settings;
  /// A file that each launch appends a line to, unless it is empty.
  std::string launch_log;
  bool reports_host_share = false;
};

/// Takes "early-exit", "lockstep", "global-races" or "FILE:LINE". Throws std::invalid_argument.
void add_waiver(Waivers& waivers, std::string_view word);

/// Reads the ATTNLAB_EMULATOR_* variables. Throws std::invalid_argument.
Configuration configuration_from_environment();

}  // namespace attnlab::emulator
