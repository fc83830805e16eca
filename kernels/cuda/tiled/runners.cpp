#include "kernels/cuda/tiled/runners.h"

#include "kernels/cuda/runtime.h"

namespace attnlab::cuda {
namespace {

template <attnlab_dtype dtype>
const std::vector<TiledFunction>& all_functions() {
  static const std::vector<TiledFunction> all = [] {
    std::vector<TiledFunction> functions;
    for (const auto family :
         {tiled_functions<dtype, Family::plain>, tiled_functions<dtype, Family::bytes>,
          tiled_functions<dtype, Family::wide>})
      std::ranges::copy(family(), std::back_inserter(functions));
    return functions;
  }();
  return all;
}

const std::vector<TiledFunction>& functions_for(attnlab_dtype dtype) {
  return dtype == ATTNLAB_F16 ? all_functions<ATTNLAB_F16>() : all_functions<ATTNLAB_BF16>();
}

/// Those that can read the cache, the fastest first.
std::vector<Feed> feeds_for(const attnlab_problem& problem, const CacheLayout& layout) {
  if (problem.kv_dtype == problem.dtype) return {Feed::plain};
  if (problem.kv_dtype == ATTNLAB_FP8 && layout.rows_are_aligned())
    return {Feed::fp8, Feed::packed};
  return {Feed::packed};
}

/// Without an instance of its own, a latent cache is read twice: as K, and as V.
const TiledFunction* find_function(const attnlab_problem& problem, CodePath path,
                                   const std::vector<Feed>& feeds) {
  const std::vector<TiledFunction>& functions = functions_for(problem.dtype);
  for (const Feed feed : feeds) {
    for (const bool latent : {problem.latent != 0, false}) {
      const Instance wanted = {path, feed, unsigned(problem.head_dim), unsigned(problem.v_dim),
                               latent};
      const auto found = std::ranges::find(functions, wanted, &TiledFunction::instance);
      if (found != functions.end()) return &*found;
    }
  }
  return nullptr;
}

std::string dims_text(unsigned dim, unsigned v_dim) {
  return std::to_string(dim) + (dim == v_dim ? "" : "/" + std::to_string(v_dim));
}

bool is_packable(const RowFormat& format, unsigned dim) {
  using enum Grouping::Element;
  if (!format.is_grouped) return format.bytes == format.dim;
  const Grouping& grouping = format.grouping;
  const bool has_codes = grouping.element == int8 || grouping.element == fp8 ||
                         (grouping.element == uint4 && grouping.group == 32 &&
                          grouping.packing == Grouping::Packing::halves);
  const DType scale = format.shape.scale_dtype;
  return has_codes && (scale == DType::f16 || scale == DType::f32) && !grouping.has_bias() &&
         grouping.place != Grouping::Place::apart && format.shape.channels % 32 == 0 &&
         (grouping.tail == 0 || dim == 576) && unsigned(format.bytes) <= most_packed_bytes(dim);
}

/// What the problem lacks, or nothing.
std::string unmet_need(const attnlab_problem& problem, const CacheLayout& layout) {
  const std::vector<Feed> feeds = feeds_for(problem, layout);
  if (!find_function(problem, medium_path, feeds) && !find_function(problem, decode_path, feeds)) {
    return "a head dim of 64, 96, 128, 192/128, 256, 512 or, if latent, 576/512, not " +
           dims_text(problem.head_dim, problem.v_dim);
  }
  if (problem.kv_dtype == problem.dtype) {
    if (!layout.rows_are_aligned()) return "cache strides that are multiples of 8 elements";
  } else if (problem.kv_dtype == ATTNLAB_FP8_E5M2 || !is_packable(layout.k(), problem.head_dim) ||
             !is_packable(layout.v(), problem.head_dim)) {
    return "a cache in q's dtype, fp8, int8_per_token, fp8_per_token, q8_0, q4_0 or, at dim 576, "
           "fp8_ds_mla";
  }
  if (problem.softcap > 1e30F) return "a softcap of at most 1e30";
  const int64_t block = std::min({problem.index_block, Capacity(problem).keys, tiled_length_limit});
  int64_t longest =
      std::max({std::min(problem.index_width, tiled_length_limit) * block, problem.extra_width,
                problem.batch, Capacity(problem).tokens * problem.q_heads});
  for (const attnlab_sequence& sequence : sequences_of(problem))
    longest = std::max(longest, sequence.kv_len);
  if (longest >= tiled_length_limit)
    return "fewer than 2^30 keys in a sequence or a list, and rows in a step";
  return "";
}

class TiledRunner final : public CodePathRunner {
 public:
  explicit TiledRunner(const TiledFunction& function)
      : function_(function), tiling_(tiling_of(function.instance)) {
    grant_shared_memory(function.function, function.shared_bytes);
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
              &resident_, reinterpret_cast<const void*>(function.function), int(tiling_.threads()),
              function.shared_bytes),
          "finding the occupancy");
  }

  BlockShape shape() const override {
    return {.rows = int(tiling_.rows),
            .keys = int(tiling_.keys),
            .warp_keys = int(tiling_.keys / tiling_.key_warps),
            .resident = resident_,
            .warps = int(tiling_.threads() / 32)};
  }

  std::string name() const override {
    return path_names[function_.instance.path] + std::to_string(tiling_.rows) + 'x' +
           std::to_string(tiling_.keys);
  }

  void run(const TiledArguments& arguments, unsigned blocks, void* stream) const override {
    const Launch launch = {.name = path_names[function_.instance.path],
                           .grid = blocks,
                           .threads = tiling_.threads(),
                           .shared_bytes = function_.shared_bytes,
                           .stream = stream};
    launch(function_.function, arguments);
  }

 private:
  TiledFunction function_;
  Tiling tiling_;
  int resident_ = 0;
};

}  // namespace

PathRunners make_tiled_runners(const attnlab_problem& problem, const std::string& kernel) {
  const CacheLayout layout(problem);
  if (const std::string need = unmet_need(problem, layout); !need.empty())
    throw Unsupported(kernel + " needs " + need + "; cuda-simple has no such limit");
  const bool picks =
      problem.index_heads > 0 || problem.extra_heads > 0 || (problem.features & ATTNLAB_TREE) != 0;
  const size_t room = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  PathRunners runners;
  for (const CodePath path : {prefill_path, medium_path, decode_path}) {
    const TiledFunction* function = find_function(problem, path, feeds_for(problem, layout));
    if (function != nullptr && function->shared_bytes <= room && (picks_keys(path) || !picks))
      runners[path] = std::make_unique<TiledRunner>(*function);
  }
  return runners;
}

Packing packing_of(const RowFormat& format) {
  const RowShape& shape = format.shape;
  if (!format.is_grouped) {
    return {.codes = Packing::fp8,
            .row_bytes = format.bytes,
            .coded_runs = format.dim / 32,
            .codes_step = 32};
  }
  const Grouping::Element element = format.grouping.element;
  return {.codes = element == Grouping::Element::int8  ? Packing::int8
                   : element == Grouping::Element::fp8 ? Packing::fp8
                                                       : Packing::uint4,
          .row_bytes = format.bytes,
          .coded_runs = int(shape.groups * shape.channels / 32),
          .group_runs = Divisor(int(shape.channels / 32)),
          .first_codes = int(shape.codes.first),
          .codes_step = int(shape.codes.step),
          .first_scale = int(shape.scales.first),
          .scale_bytes = int(size_of(shape.scale_dtype)),
          .scale_step = int(shape.scales.step),
          .tail = int(shape.tail)};
}

}  // namespace attnlab::cuda
