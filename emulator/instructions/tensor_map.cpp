// Tensor maps that a kernel builds or changes itself. A copy reads its map afresh each time, so the
// fences that a real one needs are accepted and not checked.
#include "emulator/machine/tensor_map.h"

#include "emulator/instructions/family.h"
#include "emulator/machine/access.h"
#include "emulator/machine/async_access.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

struct MapField {
  std::string_view name;
  size_t offset;
  uint32_t size;
  uint32_t count = 0;  ///< 0 unless it has a value for each axis
  Type type = Type::b32;
};

constexpr std::array<MapField, 10> map_fields{
    {{"global_address", offsetof(TensorMap, address), 8, 0, Type::b64},
     {"rank", offsetof(TensorMap, last_axis), 1},
     {"box_dim", offsetof(TensorMap, box), 4, 5},
     {"global_dim", offsetof(TensorMap, extents), 8, 5},
     {"global_stride", offsetof(TensorMap, strides), 8, 5, Type::b64},
     {"element_stride", offsetof(TensorMap, element_strides), 1, 5},
     {"elemtype", offsetof(TensorMap, element_code), 1},
     {"interleave_layout", offsetof(TensorMap, interleave_code), 1},
     {"swizzle_mode", offsetof(TensorMap, swizzle_code), 1},
     {"fill_mode", offsetof(TensorMap, fill_code), 1}}};

Execute decode_replace_in_map(Decoder& decoder) {
  decoder.take_all({"tile", "b1024"});
  const auto* field = std::ranges::find_if(
      map_fields, [&](const MapField& each) { return decoder.take(each.name); });
  if (field == map_fields.end()) decoder.refuse("its field is missing or unsupported");
  const uint64_t axis = field->count == 0 ? 0 : decoder.integer(1);
  if (axis >= std::max(field->count, 1U)) decoder.refuse("a tensor map has 5 axes");
  const Register value =
      decoder.source(field->count == 0 ? 1 : 2, decoder.take_type({field->type}));
  const MemoryOperand map = decoder.memory(0, decoder.take_space());
  // PTX allows a fifth stride, which no copy uses.
  if (field->name == "global_stride" && axis == 4) return [](Warp&) {};
  Access access{.space = map.space, .address = map.address, .size = field->size, .writes = true};
  access.address.offset += int64_t(field->offset + axis * field->size);
  return [=](Warp& warp) {
    Locations fields(warp, access, warp.active());
    for (const int lane : Lanes(warp.active())) {
      const uint64_t bits = warp.get(value, lane);
      fields.write(lane, &bits);
    }
  };
}

Execute decode_copy_map(Decoder& decoder) {
  constexpr uint32_t map_bytes = 128, line_bytes = 16;
  decoder.take_all({"global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"});
  take_scope(decoder);
  if (decoder.integer(2) != map_bytes) decoder.refuse("a tensor map has 128 bytes");
  return [to = decoder.memory(0, Space::global).address,
          from = decoder.memory(1, Space::shared).address](Warp& warp) {
    if (!warp.meet_whole_warp()) return;
    warp.cluster().ordering().synchronize_lanes(warp.id(), all_lanes, all_lanes);
    GlobalRange target(warp, 0, address_in(warp, 0, to), map_bytes, true);
    for (uint32_t at = 0; at < map_bytes; at += line_bytes) {
      const uint32_t offset =
          locate_shared(warp, 0, address_in(warp, 0, from) + at, line_bytes, Manner::collective);
      target.write(at, warp.cluster().shared().at(offset), line_bytes, Manner::plain);
    }
  };
}

Execute decode_map_fence(Decoder& decoder) {
  take_scope(decoder);
  if (decoder.take_one({"release", "acquire"}) == 1) {
    decoder.memory(0, Space::generic);
    decoder.integer(1);
  }
  return [](Warp&) {};
}

}  // namespace

Family tensor_map_family() {
  return {{"tensormap.replace", decode_replace_in_map},
          {"tensormap.cp_fenceproxy", decode_copy_map},
          {"fence.proxy.tensormap::generic", decode_map_fence}};
}

}  // namespace attnlab::emulator
