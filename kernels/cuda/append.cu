// Block (s, y) takes sequence s, and every gridDim.y-th of its new tokens from the y-th on. Its
// threads share out a token's units: 16 or 2 bytes to copy, a value to convert, or a group to code.
#include "kernels/cuda/append.h"
#include "kernels/cuda/primitives/cached_row.cuh"

namespace attnlab::cuda {

struct AppendArguments {
  const attnlab_sequence* sequences;
  Capacity capacity;
  Cache cache;
  int64_t page_size;
  int kv_heads;
  const void *k_new, *v_new;  // [appended tokens, kv_heads, dim]; no values if latent
};

/// Where one head's row goes.
struct RowTarget {
  const CacheSide& side;
  int64_t page, slot;
  int head;

  template <class T>
  __device__ T* as() const {
    return reinterpret_cast<T*>(side.rows.row(page, slot, head));
  }
};

template <class Unit>
struct Copy {
  __device__ static unsigned units(const RowFormat& format) { return format.bytes / sizeof(Unit); }

  __device__ static void move(const void* from, int64_t row, unsigned unit, const RowTarget& to) {
    to.as<Unit>()[unit] =
        __ldg(static_cast<const Unit*>(from) + row * units(to.side.format) + unit);
  }
};

/// Rounds to nearest even. fp8 saturates.
template <class T, class Stored>
struct Convert {
  __device__ static unsigned units(const RowFormat& format) { return format.dim; }

  __device__ static void move(const void* from, int64_t row, unsigned unit, const RowTarget& to) {
    const T value = __ldg(static_cast<const T*>(from) + row * to.side.format.dim + unit);
    to.as<Stored>()[unit] = Stored(float(value) / to.side.scale);
  }
};

/// The units are the groups, then the channels of any tail.
template <class T>
struct Convert<T, Grouped> {
  __device__ static unsigned units(const RowFormat& format) {
    return format.shape.groups + format.grouping.tail;
  }

  __device__ static void move(const void* from, int64_t row, unsigned unit, const RowTarget& to) {
    const RowFormat& format = to.side.format;
    const CachedRow<Grouped> cached(to.side, to.page, to.slot, to.head);
    const int group = min(unit, unsigned(format.shape.groups));
    const T* values =
        static_cast<const T*>(from) + row * format.dim + group * format.shape.channels;
    const auto value_of = [&](int channel) { return float(values[channel]) / to.side.scale; };
    if (group < format.shape.groups) return cached.write_group(group, value_of);
    cached.tail()[unit - group] = CachedRow<Grouped>::TailValue(value_of(unit - group));
  }
};

template <class Transfer>
__global__ void append_tokens(const __grid_constant__ AppendArguments arguments) {
  const attnlab_sequence sequence = arguments.sequences[blockIdx.x];
  if (sequence.append_len <= 0) return;
  if (!arguments.capacity.holds_new_keys(sequence)) __trap();  // lengths beyond the plan's
  const Cache& cache = arguments.cache;
#pragma unroll 1
  for (int64_t index = blockIdx.y; index < sequence.append_len; index += gridDim.y) {
    const int64_t position = sequence.kv_len - sequence.append_len + index;
    const int page =
        cache.page_table[blockIdx.x * cache.table_width + position / arguments.page_size];
    const int64_t slot = position % arguments.page_size;
    const int64_t first_row = (sequence.append_begin + index) * arguments.kv_heads;
    const auto append = [&](const void* from, const CacheSide& side) {
      const unsigned units = Transfer::units(side.format);
#pragma unroll 1
      for (unsigned unit = threadIdx.x; unit < arguments.kv_heads * units; unit += blockDim.x) {
        const int head = unit / units;
        Transfer::move(from, first_row + head, unit % units, {side, page, slot, head});
      }
    };
    append(arguments.k_new, cache.k);
    if (arguments.v_new) append(arguments.v_new, cache.v);
  }
}

void AppendPlan::run(const attnlab_problem& problem, const attnlab_buffers& buffers) const {
  const bool copies = problem.kv_dtype == problem.dtype && problem.k_scale == 1 &&
                      (problem.v_scale == 1 || problem.latent != 0);
  const auto copying =
      layout_.rows_are_aligned() ? append_tokens<Copy<uint4>> : append_tokens<Copy<uint16_t>>;
  const auto converting = with_types(
      problem.dtype, problem.kv_dtype,
      []<class T, class Stored>(T, Stored) { return &append_tokens<Convert<T, Stored>>; });
  const Launch launch = {.name = "append", .grid = grid_, .threads = 128, .stream = buffers.stream};
  launch(copies ? copying : converting, {.sequences = buffers.sequences,
                                         .capacity = capacity_,
                                         .cache = layout_.own(buffers),
                                         .page_size = problem.page_size,
                                         .kv_heads = problem.kv_heads,
                                         .k_new = buffers.k_new,
                                         .v_new = problem.latent != 0 ? nullptr : buffers.v_new});
}

}  // namespace attnlab::cuda
