#include "emulator/machine/global_memory.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "emulator/machine/lanes.h"

namespace attnlab::emulator {
namespace {

/// One byte more than asked for, so that no two allocations touch and none is empty.
std::byte* map_pages(uint64_t size) {
  void* pages = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(pages);
}

bool uses_device_capacity(MemoryKind kind) {
  return kind == MemoryKind::device || kind == MemoryKind::managed;
}

}  // namespace

Allocation::Allocation(MemoryKind kind, uint64_t address, uint64_t size)
    : kind_(kind),
      whole_{address, size,
             kind == MemoryKind::registered ? reinterpret_cast<std::byte*>(address)
                                            : map_pages(size)} {
  if (kind == MemoryKind::device) {
    pending_fill_.assign(size / chunk_bytes + 1, poison);
  } else if (kind != MemoryKind::registered) {
    whole_.address = reinterpret_cast<uint64_t>(whole_.bytes);
    std::memset(whole_.bytes, poison, size);
  }
}

Allocation::~Allocation() {
  if (kind_ != MemoryKind::registered) munmap(whole_.bytes, whole_.size + 1);
}

Window Allocation::window(uint64_t address) {
  if (kind_ != MemoryKind::device) return whole_;
  const uint64_t index = (address - whole_.address) / chunk_bytes, offset = index * chunk_bytes;
  const Window chunk{whole_.address + offset, std::min(chunk_bytes, whole_.size - offset),
                     whole_.bytes + offset};
  if (pending_fill_[index] != filled)
    std::memset(chunk.bytes, std::exchange(pending_fill_[index], filled), chunk.size);
  return chunk;
}

std::byte* Allocation::range(uint64_t address, uint64_t size) {
  for (uint64_t next = address; next < address + size;) {
    const Window chunk = window(next);
    next = chunk.address + chunk.size;
  }
  return whole_.at(address);
}

void Allocation::fill(uint64_t address, uint64_t size, uint8_t value) {
  for (const uint64_t end = address + size; address < end;) {
    const uint64_t offset = address - whole_.address;
    const uint64_t piece = std::min(end - address, chunk_bytes - offset % chunk_bytes);
    if (piece == chunk_bytes && kind_ == MemoryKind::device) {
      pending_fill_[offset / chunk_bytes] = value;
    } else {
      std::memset(range(address, piece), value, piece);
    }
    address += piece;
  }
}

uint64_t GlobalMemory::take_slot() {
  if (slots_.size() < max_slots) {
    slots_.emplace_back();
    return slots_.size() - 1;
  }
  if (freed_slots_.empty()) throw std::bad_alloc();
  const uint64_t slot = freed_slots_.front();
  freed_slots_.pop_front();
  return slot;
}

Allocation& GlobalMemory::allocate(MemoryKind kind, uint64_t size) {
  if (size > (uses_device_capacity(kind) ? free_bytes() : capacity_)) throw std::bad_alloc();
  Allocation* allocation = nullptr;
  if (kind == MemoryKind::device) {
    // The address lies well inside its slot, so that a negative index is reported against this
    // allocation. It has only the 256 bytes of alignment that CUDA promises.
    const uint64_t slot = take_slot();
    const uint64_t address = ((first_slot + slot) << slot_bits) + (uint64_t{1} << 36) + 256;
    allocation = (slots_[slot] = std::make_unique<Allocation>(kind, address, size)).get();
  } else {
    auto owned = std::make_unique<Allocation>(kind, 0, size);
    allocation = owned.get();
    host_visible_[allocation->address()] = std::move(owned);
  }
  if (uses_device_capacity(kind)) used_ += size;
  return *allocation;
}

void GlobalMemory::register_host(uint64_t address, uint64_t size) {
  host_visible_[address] = std::make_unique<Allocation>(MemoryKind::registered, address, size);
}

void GlobalMemory::release(const Allocation& allocation) {
  const uint64_t address = allocation.address();
  if (uses_device_capacity(allocation.kind())) used_ -= allocation.size();
  if (allocation.kind() == MemoryKind::device) {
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
  return allocation != nullptr && allocation->holds(address, size) ? allocation : nullptr;
}

std::string GlobalMemory::explain(uint64_t address) const {
  constexpr uint64_t page = 4096;
  if (const Allocation* allocation = nearest(address)) {
    const uint64_t offset = address - allocation->address();
    if (allocation->kind() == MemoryKind::device || offset < allocation->size() + page) {
      return fmt::format("offset {} of an allocation of {} bytes", int64_t(offset),
                         allocation->size());
    }
  }
  if (slot_of(address) < slots_.size()) return "an address in freed memory";
  if (address < page) return fmt::format("address {} (a null pointer?)", address);
  if (address >> 48 == 0) return "an address that is not device memory (a host pointer?)";
  return fmt::format("the wild address {:#x}", address);
}

}  // namespace attnlab::emulator
