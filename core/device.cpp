#include "core/device.h"

#include <algorithm>

namespace attnlab {

Counters& Counters::operator+=(const Counters& other) {
  instructions += other.instructions;
  sectors_read += other.sectors_read;
  sectors_written += other.sectors_written;
  bank_conflicts += other.bank_conflicts;
  mma_instructions += other.mma_instructions;
  barriers += other.barriers;
  registers = std::max(registers, other.registers);
  spill_bytes = std::max(spill_bytes, other.spill_bytes);
  shared_bytes = std::max(shared_bytes, other.shared_bytes);
  return *this;
}

}  // namespace attnlab
