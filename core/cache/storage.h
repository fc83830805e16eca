#pragma once

#include "core/cache/layout.h"
#include "core/cache/page_pool.h"
#include "core/run/device.h"
#include "core/support/tensor.h"

namespace attnlab {

/// The place of one token's K and V.
struct Slot {
  PageId page = 0;
  int64_t token = 0;
};

struct StoredToken {
  Tensor k;  ///< [kv_heads, head_dim]
  Tensor v;  ///< [kv_heads, v_dim]
};

/// A cache's tensor memory on a device, filled with the filler at first.
class Storage {
 public:
  Storage(Device& device, const Layer& layer, const CacheOptions& options, int64_t pages);

  const Geometry& geometry() const { return geometry_; }
  std::byte* k() const { return memory_.get() + geometry_.k_offset * element_bytes_; }
  std::byte* v() const { return memory_.get() + geometry_.v_offset * element_bytes_; }

  StoredToken read(Slot slot) const;

  void copy(const PageCopy& copy);

  /// Sets slots back to the filler.
  void wipe(std::span<const Slot> slots);

  /// A host copy of all of it.
  std::vector<std::byte> snapshot() const;
  /// Throws KernelFailure if anything but `written` differs from an earlier snapshot.
  void require_unchanged(std::vector<std::byte> before, std::span<const Slot> written) const;

 private:
  /// Calls visit(byte offset, bytes) for every K vector of the slots, then every V vector.
  template <class Visit>
  void for_each_vector(std::span<const Slot> slots, const Visit& visit) const;

  Device& device_;
  DType dtype_;
  int64_t heads_, k_dim_, v_dim_, element_bytes_;
  std::uint8_t filler_;
  Geometry geometry_;
  Memory memory_;
};

}  // namespace attnlab
