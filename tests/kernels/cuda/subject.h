#pragma once

#include <cmath>
#include <numeric>
#include <random>

#include "core/run/run_case.h"
#include "core/support/integer.h"
#include "kernels/registry.h"
#include "tests/support/assertions.h"

namespace attnlab {

inline std::unique_ptr<Kernel> make_cuda_kernel(DeviceKind device,
                                                const std::string& name = "cuda") {
  for (auto& kernel : make_kernels(device)) {
    if (kernel->info().name == name) return std::move(kernel);
  }
  throw Unsupported("the module has no kernel named {}", name);
}

inline Layer one_kv_head(int64_t group, int64_t dim, const Spec& spec = {}) {
  return {.q_heads = group, .kv_heads = 1, .head_dim = dim, .v_dim = dim, .spec = spec};
}

inline Layer with_every_option(int64_t dim, DType dtype) {
  Layer layer = one_kv_head(3, dim, {.window = 90, .sink_tokens = 3, .softcap = 2});
  layer.kv_dtype = layer.dtype = dtype;
  layer.alibi_slopes = {0.01F, 0, 0.05F};
  layer.sink_logits = {3, -INFINITY, -1};
  return layer;
}

/// What `cuda` is compiled for, and on how many paths.
struct Dims {
  int64_t dim, v_dim;
  bool latent;
  int plain_paths, packed_paths;
};

inline constexpr Dims all_dims[] = {{64, 64, false, 3, 3},   {96, 96, false, 3, 1},
                                    {128, 128, false, 3, 3}, {192, 128, false, 2, 1},
                                    {256, 256, false, 3, 2}, {512, 512, false, 2, 1},
                                    {512, 512, true, 2, 1},  {576, 512, true, 2, 2}};

inline Layer with_dims(Layer layer, int64_t dim, int64_t v_dim, bool latent = false) {
  layer.head_dim = dim;
  layer.v_dim = v_dim;
  layer.latent = latent;
  return layer;
}

inline Layer in_format(Layer layer, std::string_view name) {
  from_text(name, layer.kv_dtype);
  return layer;
}

inline Tensor integers(const Shape& shape, const std::vector<int32_t>& values) {
  Tensor tensor(DType::i32, shape);
  std::ranges::copy(values, reinterpret_cast<int32_t*>(tensor.row(0)));
  return tensor;
}

/// Shuffled lists of `width` slots, with padding anywhere. Sequence s has entries_of(s) to choose
/// from.
inline Tensor random_lists(const Case& item, int64_t heads, int64_t width,
                           const std::function<int64_t(size_t)>& entries_of) {
  std::mt19937 random(width);
  std::vector<int32_t> all;
  for (size_t sequence = 0; sequence < item.sequences.size(); ++sequence) {
    std::vector<int32_t> entries(entries_of(sequence));
    std::iota(entries.begin(), entries.end(), 0);
    entries.resize(std::max<size_t>(entries.size() * 9 / 8, width), -1);
    for (int64_t list = 0; list < item.sequences[sequence].q_len * heads; ++list) {
      std::shuffle(entries.begin(), entries.end(), random);
      all.insert(all.end(), entries.begin(), entries.begin() + width);
    }
  }
  return integers({item.q.shape()[0], heads, width}, all);
}

inline Case with_lists(Case item, int64_t heads, int64_t width) {
  item.indices = random_lists(item, heads, width, [&](size_t sequence) {
    return ceil_div(item.sequences[sequence].kv_len, item.layer.index_block);
  });
  return item;
}

inline Case with_extra_keys(Case item, int64_t heads, int64_t width) {
  const int64_t keys = 2 * width;
  const Case extra =
      random_case(item.layer, std::vector<Lengths>(item.sequences.size(), {0, keys}), 9);
  item.extra_keys = extra.k;
  item.extra_values = extra.v;
  item.extra_lens.assign(item.sequences.size(), keys);
  item.extra_indices = random_lists(item, heads, width, [&](size_t) { return keys; });
  return item;
}

/// Deep trees, in which a parent may come after its child.
inline Case with_trees(Case item) {
  std::mt19937 random(1);
  std::vector<int32_t> parents;
  for (const Lengths& lengths : item.sequences) {
    std::vector<int32_t> order(lengths.q_len), own(lengths.q_len);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    for (int at = 0; at < lengths.q_len; ++at) {
      const int parent = at - 1 - static_cast<int>(random() % 4);
      own[order[at]] = parent < 0 ? -1 : order[parent];
    }
    parents.insert(parents.end(), own.begin(), own.end());
  }
  item.parents = integers({item.q.shape()[0], 1, 1}, parents);
  return item;
}

inline Layer fp8_layer(Layer layer) {
  layer.kv_dtype = DType::fp8;
  layer.k_scale = 0.02F;
  layer.v_scale = 0.7F;
  return layer;
}

}  // namespace attnlab
