#include "emulator/decode/decoder.h"

#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

Dim3 thread_position(const Warp& warp, int lane) {
  return warp.launch().block.point(warp.index() * warp_size + lane);
}
Dim3 block_extent(const Warp& warp, int) { return warp.launch().block; }
Dim3 block_position(const Warp& warp, int) { return warp.block().position; }
Dim3 grid_extent(const Warp& warp, int) { return warp.launch().grid; }
Dim3 position_in_cluster(const Warp& warp, int) {
  return warp.launch().cluster.point(warp.block().rank);
}
Dim3 cluster_extent(const Warp& warp, int) { return warp.launch().cluster; }
Dim3 cluster_count(const Warp& warp, int) { return warp.launch().clusters(); }
Dim3 cluster_position(const Warp& warp, int) {
  return warp.launch().clusters().point(warp.cluster().index());
}

template <Dim3 (*read)(const Warp&, int)>
ReadSpecial component_named(std::string_view axis) {
  if (axis == "x") return [](const Warp& w, int lane) -> uint64_t { return read(w, lane).x; };
  if (axis == "y") return [](const Warp& w, int lane) -> uint64_t { return read(w, lane).y; };
  if (axis == "z") return [](const Warp& w, int lane) -> uint64_t { return read(w, lane).z; };
  return nullptr;
}

constexpr struct {
  std::string_view name;
  ReadSpecial read;
} scalar_specials[] = {
    {"%laneid", [](const Warp&, int lane) -> uint64_t { return lane; }},
    {"%warpid", [](const Warp& warp, int) -> uint64_t { return warp.index(); }},
    {"%smid",
     [](const Warp& warp, int) {
       return warp.launch().grid.index_of(warp.block().position) % warp.launch().processors;
     }},
    {"%nsmid", [](const Warp& warp, int) -> uint64_t { return warp.launch().processors; }},
    {"%cluster_ctarank", [](const Warp& warp, int) -> uint64_t { return warp.block().rank; }},
    {"%cluster_nctarank", [](const Warp& warp, int) { return warp.launch().cluster.volume(); }},
    {"WARP_SZ", [](const Warp&, int) -> uint64_t { return warp_size; }},
    {"%lanemask_eq", [](const Warp&, int lane) -> uint64_t { return 1U << lane; }},
    {"%lanemask_lt", [](const Warp&, int lane) -> uint64_t { return ~(all_lanes << lane); }},
    {"%lanemask_le", [](const Warp&, int lane) -> uint64_t { return all_lanes >> (31 - lane); }},
    {"%lanemask_ge", [](const Warp&, int lane) -> uint64_t { return all_lanes << lane; }},
    {"%lanemask_gt", [](const Warp&, int lane) -> uint64_t { return all_lanes << lane << 1; }},
    {"%dynamic_smem_size",
     [](const Warp& warp, int) { return warp.launch().dynamic_shared_bytes; }},
};

}  // namespace

ReadSpecial special_register_named(std::string_view name) {
  for (const auto& special : scalar_specials) {
    if (special.name == name) return special.read;
  }
  const size_t dot = name.find('.');
  const std::string_view vector = name.substr(0, dot), axis = name.substr(dot + 1);
  if (vector == "%tid") return component_named<thread_position>(axis);
  if (vector == "%ntid") return component_named<block_extent>(axis);
  if (vector == "%ctaid") return component_named<block_position>(axis);
  if (vector == "%nctaid") return component_named<grid_extent>(axis);
  if (vector == "%clusterid") return component_named<cluster_position>(axis);
  if (vector == "%nclusterid") return component_named<cluster_count>(axis);
  if (vector == "%cluster_ctaid") return component_named<position_in_cluster>(axis);
  if (vector == "%cluster_nctaid") return component_named<cluster_extent>(axis);
  return nullptr;
}

uint64_t read_dynamic_shared_offset(const Warp& warp, int) {
  return warp.program().dynamic_shared_offset();
}

}  // namespace attnlab::emulator
