#pragma once

#include "core/cache/cache_side.h"
#include "core/cache/layout.h"
#include "core/cache/stretches.h"
#include "core/support/tensor.h"

namespace attnlab {

/// Encodes a token's vectors [kv_heads, dim], which are in host memory and in q's dtype, into a
/// slot on the device.
void write_token(Device& device, const Layer& layer, const CacheSide& side, Slot slot,
                 const std::byte* vectors);

/// A cache's tensor memory on a device, filled with the filler at first.
class Storage {
 public:
  Storage(Device& device, const Layer& layer, const CacheOptions& options, int64_t pages);

  const Geometry& geometry() const { return geometry_; }
  const CacheArrays& arrays() const { return arrays_; }
  /// One of the layer's stored sides.
  const CacheSide& side(Side which) const { return sides_.at(static_cast<size_t>(which)); }

  /// float64 [slots, kv_heads, dim]: what the slots hold, before the tensor's scale.
  Tensor read(Side which, std::span<const Slot> slots) const;

  void copy(const PageCopy& copy);
  /// Gives each slot of `to` what the same one of `from` held before the call.
  void move(std::span<const Slot> from, std::span<const Slot> to);

  /// Sets slots back to the filler.
  void wipe(std::span<const Slot> slots);

  /// A copy of all of it on the device, which `restore` takes back into a storage like this one.
  Memory save() const;
  void restore(const Memory& saved);

  /// A host copy of all of it.
  std::vector<std::byte> snapshot() const;
  /// Throws KernelFailure if anything but `written` differs from an earlier snapshot.
  void require_unchanged(std::vector<std::byte> before, std::span<const Slot> written) const;

 private:
  /// Calls visit(byte offset, bytes) for every vector of the slots, array by array.
  template <class Visit>
  void for_each_vector(std::span<const Slot> slots, const Visit& visit) const;
  std::vector<Stretch> vectors_of(std::span<const Slot> slots) const;

  Device& device_;
  int64_t heads_, element_bytes_;
  std::uint8_t filler_;
  Geometry geometry_;
  Memory memory_;
  CacheArrays arrays_;
  std::vector<CacheSide> sides_;
};

}  // namespace attnlab
