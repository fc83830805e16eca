// What `cuda` is compiled for: the heads of the presets, and of the expanded form of latent
// attention. A path that is left out is served by its neighbour.
#pragma once

#include "kernels/cuda/tiled/attend.cuh"

namespace attnlab::cuda {

template <class T>
struct InstanceList {
  std::vector<TiledFunction> functions;

  template <class FeedName, class Dims, class... Paths>
  void add() {
    (add_block<Block<T, Paths, FeedName, Dims>>(), ...);
  }

  template <class Block>
  void add_block() {
    functions.push_back({attend_tiles<Block>, Block::instance, sizeof(TiledShared<Block>)});
  }
};

template <attnlab_dtype dtype, Family family>
std::vector<TiledFunction> tiled_functions() {
  InstanceList<std::conditional_t<dtype == ATTNLAB_F16, half, nv_bfloat16>> list;
  if constexpr (family == Family::plain) {
    list.template add<Plain, Head<64>, Prefill, Medium, Decode>();
    list.template add<Plain, Head<96>, Prefill, Medium, Decode>();
    list.template add<Plain, Head<128>, Prefill, Medium, Decode>();
    list.template add<Plain, Head<192, 128>, Prefill, Medium>();
    list.template add<Plain, Head<256>, Prefill, Medium, Decode>();
  } else if constexpr (family == Family::bytes) {
    list.template add<Fp8, Head<64>, Decode>();
    list.template add<Fp8, Head<128>, Decode>();
    list.template add<Fp8, Head<256>, Decode>();
    list.template add<Packed, Head<64>, Prefill, Medium, Decode>();
    list.template add<Packed, Head<96>, Medium>();
    list.template add<Packed, Head<128>, Prefill, Medium, Decode>();
    list.template add<Packed, Head<192, 128>, Medium>();
    list.template add<Packed, Head<256>, Medium, Decode>();
  } else {
    list.template add<Plain, Head<512>, Medium, Decode>();
    list.template add<Plain, Latent<512>, Medium, Decode>();
    list.template add<Plain, Latent<576, 512>, Medium, Decode>();
    list.template add<Packed, Head<512>, Decode>();
    list.template add<Packed, Latent<512>, Decode>();
    list.template add<Packed, Latent<576, 512>, Medium, Decode>();
  }
  return list.functions;
}

}  // namespace attnlab::cuda
