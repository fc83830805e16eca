#include "emulator/machine/allocation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <new>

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

}  // namespace

Allocation::Allocation(MemoryKind kind, uint64_t address, uint64_t size)
    : kind_(kind),
      whole_{address, size,
             kind == MemoryKind::registered ? reinterpret_cast<std::byte*>(address)
                                            : map_pages(size)} {
  if (kind == MemoryKind::device) {
    pending_fill_.assign(size / chunk_bytes + 2, poison);
  } else if (kind != MemoryKind::registered) {
    whole_.address = reinterpret_cast<uint64_t>(whole_.bytes);
    std::memset(whole_.bytes, poison, size);
  }
}

Allocation::Allocation(uint64_t address, HostView view)
    : kind_(MemoryKind::view),
      whole_{address, view.element_bytes, view.start},
      view_(std::move(view)) {
  std::vector<HostView::Axis> axes = view_.axes;
  std::ranges::sort(axes, {}, &HostView::Axis::stride);
  for (const HostView::Axis axis : axes) {
    if (axis.extent == 0) {
      whole_.size = run_bytes_ = 0;
      return;
    }
    if (axis.extent == 1 || axis.stride == 0) continue;
    const bool overlaps = axis.stride < whole_.size;
    const bool goes_on = outer_axes_.empty() && axis.stride == whole_.size;
    whole_.size += (axis.extent - 1) * axis.stride;
    // Where an axis steps into the span of those within it, all of that span counts.
    if (overlaps || goes_on) {
      outer_axes_.clear();
      run_bytes_ = whole_.size;
    } else {
      outer_axes_.insert(outer_axes_.begin(), axis);
    }
  }
}

Allocation::~Allocation() {
  if (kind_ != MemoryKind::registered && kind_ != MemoryKind::view)
    munmap(whole_.bytes, whole_.size + 1);
}

Window Allocation::run_around(uint64_t address) const {
  uint64_t offset = address - whole_.address;
  if (offset > whole_.size) return {};
  for (const HostView::Axis axis : outer_axes_) {
    const uint64_t index = offset / axis.stride;
    if (index >= axis.extent) return {};
    offset -= index * axis.stride;
  }
  return {address - offset, run_bytes_, whole_.at(address - offset)};
}

std::string Allocation::explain(uint64_t address) const {
  const auto offset = int64_t(address - whole_.address);
  if (kind_ != MemoryKind::view)
    return fmt::format("offset {} of an allocation of {} bytes", offset, whole_.size);
  const auto size = int64_t(view_.element_bytes);
  std::vector<uint64_t> shape, strides;
  for (const HostView::Axis axis : view_.axes)
    shape.push_back(axis.extent), strides.push_back(axis.stride / size);
  return fmt::format("element {} of {}, of shape [{}] and strides [{}]",
                     offset / size - (offset % size < 0 ? 1 : 0), view_.name,
                     fmt::join(shape, ", "), fmt::join(strides, ", "));
}

uint64_t Allocation::chunk_index(uint64_t address) const {
  return uintptr_t(whole_.at(address)) / chunk_bytes - uintptr_t(whole_.bytes) / chunk_bytes;
}

Window Allocation::chunk_bounds(uint64_t address) const {
  return whole_.within({address - uintptr_t(whole_.at(address)) % chunk_bytes, chunk_bytes});
}

Window Allocation::chunk(uint64_t address) {
  const Window bounds = chunk_bounds(address);
  if (kind_ != MemoryKind::device) return bounds;
  const std::atomic_ref pending(pending_fill_[chunk_index(address)]);
  if (pending == filled) return bounds;
  const std::lock_guard lock(filling_);
  if (pending != filled) std::memset(bounds.bytes, pending, bounds.size);
  pending = filled;
  return bounds;
}

std::byte* Allocation::range(uint64_t address, uint64_t size) {
  for (uint64_t next = address; next < address + size;) {
    const Window part = chunk(next);
    next = part.address + part.size;
  }
  return whole_.at(address);
}

void Allocation::fill(uint64_t address, uint64_t size, uint8_t value) {
  for (const uint64_t end = address + size; address < end;) {
    const Window piece = chunk_bounds(address).within({address, end - address});
    if (piece.size == chunk_bytes && kind_ == MemoryKind::device) {
      pending_fill_[chunk_index(address)] = value;
    } else {
      std::memset(range(address, piece.size), value, piece.size);
    }
    address += piece.size;
  }
}

}  // namespace attnlab::emulator
