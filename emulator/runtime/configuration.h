// The device that the emulator presents, and the settings that choose it.
#pragma once

#include <cstdint>

#include "emulator/machine/launch.h"

namespace attnlab::emulator {

/// The limits of an A100 or an H100.
struct DeviceModel {
  static constexpr int threads_per_block = 1024, threads_per_processor = 2048;
  static constexpr int blocks_per_processor = 32, registers_per_processor = 65536;
  static constexpr int shared_without_opt_in = 48 << 10, reserved_shared = 1 << 10;
  static constexpr uint64_t memory_bytes = uint64_t{80} << 30;
  static constexpr Dim3 max_block{1024, 1024, 64}, max_grid{0x7FFFFFFF, 65535, 65535};

  int architecture;
  int processors;
  int shared_per_processor;
  int l2_bytes;

  int shared_with_opt_in() const { return shared_per_processor - reserved_shared; }
};

struct Configuration {
  DeviceModel device;
  Settings settings;
  /// The environment has named the device.
  bool device_is_fixed;

  /// Moves up to the device of `architecture` (90 for sm_90), unless the device is fixed.
  void make_room_for(int architecture);
};

/// Reads the ATTNLAB_EMULATOR_* variables. Throws std::invalid_argument.
Configuration configuration_from_environment();

}  // namespace attnlab::emulator
