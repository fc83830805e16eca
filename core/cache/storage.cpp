#include "core/cache/storage.h"

#include <algorithm>
#include <cstring>

#include "core/support/error.h"

namespace attnlab {
namespace {

/// The byte that, repeated, gives the filler. A large one is 448 in fp8 and about 10^4 in the other
/// dtypes.
std::uint8_t filler_byte(Filler filler, DType dtype) {
  if (filler == Filler::nan) return 0xff;
  if (filler == Filler::zero) return 0;
  if (dtype == DType::fp8) return 0x7e;
  return dtype == DType::f16 ? 0x70 : 0x46;
}

}  // namespace

Storage::Storage(Device& device, const Layer& layer, const CacheOptions& options, int64_t pages)
    : device_(device),
      dtype_(layer.kv_dtype),
      heads_(layer.kv_heads),
      k_dim_(layer.head_dim),
      v_dim_(layer.v_dim),
      element_bytes_(size_of(layer.kv_dtype)),
      filler_(filler_byte(options.filler, layer.kv_dtype)),
      geometry_(lay_out(layer, options, pages)),
      memory_(device.allocate(geometry_.bytes)) {
  if (options.filler == Filler::none) return;
  if (!options.sparse) {
    device_.fill(memory_.get(), filler_, geometry_.bytes);
    return;
  }
  const auto fill_pages = [&](int64_t offset, const Strides& strides, int64_t dim) {
    const int64_t span =
        (options.page_size - 1) * strides.token + (heads_ - 1) * strides.head + dim;
    for (int64_t page = options.spare_pages; page < pages; ++page)
      device_.fill(memory_.get() + (offset + page * strides.page) * element_bytes_, filler_,
                   span * element_bytes_);
  };
  fill_pages(geometry_.k_offset, geometry_.layout.k, k_dim_);
  fill_pages(geometry_.v_offset, geometry_.layout.v, v_dim_);
}

template <class Visit>
void Storage::for_each_vector(std::span<const Slot> slots, const Visit& visit) const {
  const auto visit_side = [&](int64_t offset, const Strides& strides, int64_t dim) {
    for (const Slot& slot : slots) {
      const int64_t token = offset + slot.page * strides.page + slot.token * strides.token;
      for (int64_t head = 0; head < heads_; ++head) {
        visit((token + head * strides.head) * element_bytes_, dim * element_bytes_);
      }
    }
  };
  visit_side(geometry_.k_offset, geometry_.layout.k, k_dim_);
  visit_side(geometry_.v_offset, geometry_.layout.v, v_dim_);
}

StoredToken Storage::read(Slot slot) const {
  StoredToken token{{dtype_, {heads_, k_dim_}}, {dtype_, {heads_, v_dim_}}};
  int64_t vector = 0;
  for_each_vector({&slot, 1}, [&](int64_t at, int64_t bytes) {
    Tensor& side = vector < heads_ ? token.k : token.v;
    device_.copy(side.row(vector++ % heads_), memory_.get() + at, bytes);
  });
  return token;
}

void Storage::copy(const PageCopy& copy) {
  struct Stretch {
    int64_t at, bytes;
  };
  // Adjacent vectors move together, since each copy on a GPU is a call to the driver.
  const auto stretches = [&](PageId page) {
    std::vector<Slot> slots;
    for (int64_t token = 0; token < copy.tokens; ++token) slots.push_back({page, token});
    std::vector<Stretch> joined;
    for_each_vector(slots, [&](int64_t at, int64_t bytes) {
      if (joined.empty() || joined.back().at + joined.back().bytes != at) joined.push_back({at, 0});
      joined.back().bytes += bytes;
    });
    return joined;
  };
  const std::vector<Stretch> from = stretches(copy.from);
  const std::vector<Stretch> to = stretches(copy.to);
  for (size_t i = 0; i < from.size(); ++i) {
    device_.copy(memory_.get() + to[i].at, memory_.get() + from[i].at, from[i].bytes);
  }
}

void Storage::wipe(std::span<const Slot> slots) {
  for_each_vector(
      slots, [&](int64_t at, int64_t bytes) { device_.fill(memory_.get() + at, filler_, bytes); });
}

std::vector<std::byte> Storage::snapshot() const {
  std::vector<std::byte> image(geometry_.bytes);
  device_.copy(image.data(), memory_.get(), geometry_.bytes);
  return image;
}

void Storage::require_unchanged(std::vector<std::byte> before,
                                std::span<const Slot> written) const {
  const std::vector<std::byte> after = snapshot();
  for_each_vector(written,
                  [&](int64_t at, int64_t bytes) { std::memcpy(&before[at], &after[at], bytes); });
  if (std::memcmp(before.data(), after.data(), after.size()) == 0) return;
  const int64_t element =
      (std::ranges::mismatch(before, after).in1 - before.begin()) / element_bytes_;
  throw KernelFailure(
      "the kernel changed element {} of the cache (K starts at {}, V at {}), which belongs to no "
      "appended key",
      element, geometry_.k_offset, geometry_.v_offset);
}

}  // namespace attnlab
