// The device functions that only the emulator has.
#include <attnlab/emulator.h>

#include "kernels/cuda/module/device.h"

namespace attnlab::cuda {

void add_own_functions(attnlab_device& device) {
  device.take_counters = attnlab_emulator_take_counters;
  device.read_coverage = attnlab_emulator_read_coverage;
  device.set_multiprocessors = attnlab_emulator_set_multiprocessors;
}

}  // namespace attnlab::cuda
