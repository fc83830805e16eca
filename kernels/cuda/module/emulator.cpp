// What only the emulator can do: count.
#include <attnlab/emulator.h>

#include "kernels/cuda/module/device.h"

namespace attnlab::cuda {

void add_own_functions(attnlab_device& device) {
  device.take_counters = [](attnlab_counters* counters) {
    attnlab_emulator_counters taken = {.size = sizeof taken};
    attnlab_emulator_take_counters(&taken);
    *counters = {.instructions = taken.instructions,
                 .sectors_read = taken.sectors_read,
                 .sectors_written = taken.sectors_written,
                 .bank_conflicts = taken.bank_conflicts,
                 .mma_instructions = taken.mma_instructions,
                 .barriers = taken.barriers,
                 .registers = taken.registers,
                 .spill_bytes = taken.spill_bytes,
                 .shared_bytes = taken.shared_bytes};
  };
}

}  // namespace attnlab::cuda
