#include "emulator/machine/global_memory.h"

#include <fmt/format.h>

#include <new>

namespace attnlab::emulator {
namespace {

bool uses_device_capacity(MemoryKind kind) {
  return kind == MemoryKind::device || kind == MemoryKind::managed;
}

}  // namespace

uint64_t GlobalMemory::take_slot() {
  uint64_t slot = slots_.size();
  if (slot < max_slots) {
    slots_.emplace_back();
  } else {
    if (freed_slots_.empty()) throw std::bad_alloc();
    slot = freed_slots_.front();
    freed_slots_.pop_front();
  }
  // The address lies well inside its slot, so that a negative index is reported against this
  // allocation. It has only the 256 bytes of alignment that CUDA promises.
  return ((first_slot + slot) << slot_bits) + (uint64_t{1} << 36) + 256;
}

Allocation& GlobalMemory::allocate(MemoryKind kind, uint64_t size) {
  if (size > (uses_device_capacity(kind) ? free_bytes() : capacity_)) throw std::bad_alloc();
  const bool has_slot = kind == MemoryKind::device;
  auto owned = std::make_unique<Allocation>(kind, has_slot ? take_slot() : 0, size);
  if (uses_device_capacity(kind)) used_ += size;
  const uint64_t address = owned->address();
  return *((has_slot ? slots_[slot_of(address)] : host_visible_[address]) = std::move(owned));
}

void GlobalMemory::register_host(uint64_t address, uint64_t size) {
  host_visible_[address] = std::make_unique<Allocation>(MemoryKind::registered, address, size);
}

Allocation& GlobalMemory::map_view(HostView view) {
  const uint64_t address = take_slot() + view.misalignment;
  return *(slots_[slot_of(address)] = std::make_unique<Allocation>(address, std::move(view)));
}

void GlobalMemory::release(const Allocation& allocation) {
  const uint64_t address = allocation.address();
  if (uses_device_capacity(allocation.kind())) used_ -= allocation.size();
  if (is_device_address(address)) {
    freed_slots_.push_back(slot_of(address));
    slots_[slot_of(address)].reset();
  } else {
    host_visible_.erase(address);
  }
}

Allocation* GlobalMemory::nearest(uint64_t address) const {
  if (slot_of(address) < slots_.size()) return slots_[slot_of(address)].get();
  const auto after = host_visible_.upper_bound(address);
  return after == host_visible_.begin() ? nullptr : std::prev(after)->second.get();
}

Allocation* GlobalMemory::find(uint64_t address, uint64_t size) const {
  Allocation* allocation = nearest(address);
  if (allocation == nullptr) return nullptr;
  const Window run = allocation->run_around(address);
  return run.address != 0 && run.holds(address, size) ? allocation : nullptr;
}

std::string GlobalMemory::explain(uint64_t address) const {
  constexpr uint64_t page = 4096;
  if (const Allocation* allocation = nearest(address)) {
    if (is_device_address(allocation->address()) ||
        address - allocation->address() < allocation->size() + page)
      return allocation->explain(address);
  }
  if (slot_of(address) < slots_.size()) return "an address in freed memory";
  if (address < page) return fmt::format("address {} (a null pointer?)", address);
  if (address >> 48 == 0) return "an address that is not device memory (a host pointer?)";
  return fmt::format("the wild address {:#x}", address);
}

}  // namespace attnlab::emulator
