// The device function that only the emulator has: its counters.
#include <attnlab/emulator.h>

#include "kernels/cuda/module/device.h"

namespace attnlab::cuda {

void add_own_functions(attnlab_device& device) {
  device.take_counters = attnlab_emulator_take_counters;
}

}  // namespace attnlab::cuda
