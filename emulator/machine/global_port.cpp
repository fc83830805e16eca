#include "emulator/machine/global_port.h"

namespace attnlab::emulator {

GlobalPort::Stretch GlobalPort::look_up(uint64_t address, uint32_t size, bool writes) {
  Allocation* allocation = memory_.find(address, size);
  if (allocation == nullptr) return {};
  const Window chunk = allocation->chunk(address);
  Stretch stretch{chunk.within(allocation->run_around(address))};
  if (writes && undo_ != nullptr) undo_->save(chunk);
  if (!speculates_) return stretch;
  stretch.footprint = &footprints_[uintptr_t(chunk.bytes) / Allocation::chunk_bytes];
  return stretch;
}

}  // namespace attnlab::emulator
