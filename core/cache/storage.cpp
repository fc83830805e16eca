#include "core/cache/storage.h"

#include <algorithm>
#include <cstring>

#include "core/support/error.h"

namespace attnlab {
namespace {

/// The byte that, repeated, gives the filler. A large one is 448 in fp8 and about 10^4 in the other
/// dtypes. As both a code and a scale, it gives no more than that.
std::uint8_t filler_byte(Filler filler, const CacheFormat& format) {
  if (filler == Filler::nan) return 0xff;
  if (filler == Filler::zero) return 0;
  if (format.grouping) return 0x43;
  if (format == DType::fp8) return 0x7e;
  return format == DType::f16 || format == DType::fp8_e5m2 ? 0x70 : 0x46;
}

CacheArrays arrays_in(std::byte* memory, const Geometry& geometry, const CacheFormat& format) {
  const int64_t element = size_of(format.dtype);
  CacheArrays arrays{memory + geometry.k_offset * element, memory + geometry.v_offset * element};
  if (format.grouping) {
    arrays.k_scales = memory + geometry.k_scales.scales;
    arrays.v_scales = memory + geometry.v_scales.scales;
  }
  if (format.has_bias()) {
    arrays.k_biases = memory + geometry.k_scales.biases;
    arrays.v_biases = memory + geometry.v_scales.biases;
  }
  return arrays;
}

}  // namespace

void write_token(Device& device, const Layer& layer, const CacheSide& side, Slot slot,
                 const std::byte* vectors) {
  for (int64_t head = 0; head < layer.kv_heads; ++head) {
    const std::byte* const row =
        side.encoded(vectors + head * side.codec().dim() * size_of(layer.dtype));
    for (const CacheSide::Piece& piece : side.pieces())
      device.copy(piece.at(slot, head), row + piece.offset, piece.bytes);
  }
}

Storage::Storage(Device& device, const Layer& layer, const CacheOptions& options, int64_t pages)
    : device_(device),
      heads_(layer.kv_heads),
      element_bytes_(size_of(layer.kv_dtype.dtype)),
      filler_(filler_byte(options.filler, layer.kv_dtype)),
      geometry_(lay_out(layer, options, pages)),
      memory_(device.allocate(geometry_.bytes)),
      arrays_(arrays_in(memory_.get(), geometry_, layer.kv_dtype)) {
  for (const Side which : layer.stored_sides())
    sides_.emplace_back(layer, geometry_.layout, arrays_, which);
  if (options.filler == Filler::none) return;
  if (!options.sparse) {
    device_.fill(memory_.get(), filler_, geometry_.bytes);
    return;
  }
  for (const CacheSide& each : sides_) {
    for (const CacheSide::Piece& piece : each.pieces()) {
      const int64_t span =
          piece.at({0, options.page_size - 1}, heads_ - 1) - piece.base + piece.bytes;
      for (auto page = static_cast<PageId>(options.spare_pages); page < pages; ++page)
        device_.fill(piece.at({page}, 0), filler_, span);
    }
  }
}

template <class Visit>
void Storage::for_each_vector(std::span<const Slot> slots, const Visit& visit) const {
  for (const CacheSide& each : sides_) {
    for (const CacheSide::Piece& piece : each.pieces()) {
      for (const Slot& slot : slots) {
        for (int64_t head = 0; head < heads_; ++head)
          visit(piece.at(slot, head) - memory_.get(), piece.bytes);
      }
    }
  }
}

std::vector<Stretch> Storage::vectors_of(std::span<const Slot> slots) const {
  std::vector<Stretch> vectors;
  for_each_vector(slots, [&](int64_t at, int64_t bytes) { vectors.push_back({at, bytes}); });
  return vectors;
}

Tensor Storage::read(Side which, std::span<const Slot> slots) const {
  const auto pieces = side(which).pieces();
  std::vector<Stretch> stretches;
  for (const Slot& slot : slots) {
    for (int64_t head = 0; head < heads_; ++head) {
      for (const CacheSide::Piece& piece : pieces)
        stretches.push_back({piece.at(slot, head) - memory_.get(), piece.bytes});
    }
  }
  const std::vector<std::byte> packed = read_stretches(device_, memory_.get(), stretches);

  const RowCodec& codec = side(which).codec();
  Tensor values(DType::f64, {std::ssize(slots), heads_, codec.dim()});
  std::vector<std::byte> row(codec.bytes());
  const std::byte* next = packed.data();
  for (int64_t slot = 0; slot < std::ssize(slots); ++slot) {
    for (int64_t head = 0; head < heads_; ++head) {
      for (const CacheSide::Piece& piece : pieces) {
        std::memcpy(&row[piece.offset], next, piece.bytes);
        next += piece.bytes;
      }
      codec.decode(row.data(),
                   values.row_as<double>(slot).subspan(head * codec.dim(), codec.dim()));
    }
  }
  return values;
}

void Storage::move(std::span<const Slot> from, std::span<const Slot> to) {
  const std::vector<std::byte> held = read_stretches(device_, memory_.get(), vectors_of(from));
  const std::byte* next = held.data();
  for_each_vector(to, [&](int64_t at, int64_t bytes) {
    device_.copy(memory_.get() + at, next, bytes);
    next += bytes;
  });
}

void Storage::copy(const PageCopy& copy) {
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
  fill_stretches(device_, memory_.get(), vectors_of(slots), filler_);
}

Memory Storage::save() const {
  Memory saved = device_.allocate(geometry_.bytes);
  device_.copy(saved.get(), memory_.get(), geometry_.bytes);
  return saved;
}

void Storage::restore(const Memory& saved) {
  device_.copy(memory_.get(), saved.get(), geometry_.bytes);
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
