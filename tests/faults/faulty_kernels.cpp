// A plugin with one plain kernel, once for each fault that can be switched on in it.
#include <attnlab/plugin.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <csignal>
#include <numbers>
#include <numeric>
#include <thread>
#include <unordered_map>
#include <vector>

#include "core/support/dtype.h"
#include "tests/faults/faults.h"

namespace attnlab::conformance {
namespace {

DType dtype_of(attnlab_dtype dtype) {
  return static_cast<DType>(std::countr_zero<unsigned>(dtype));
}

std::vector<double> load(DType dtype, const void* base, int64_t element, int64_t count) {
  std::vector<double> values(count);
  widen(dtype, static_cast<const std::byte*>(base) + element * size_of(dtype), values);
  return values;
}

void store(DType dtype, const std::vector<double>& values, void* base, int64_t element) {
  narrow(dtype, values, static_cast<std::byte*>(base) + element * size_of(dtype));
}

/// A result over some of the keys.
struct Part {
  std::vector<double> out;
  double lse = -INFINITY;
};

Part join(const std::vector<Part>& parts, Fault fault) {
  Part whole{std::vector<double>(parts[0].out.size())};
  const double top = std::ranges::max(parts, {}, &Part::lse).lse;
  if (top == -INFINITY && fault != Fault::merge_of_empties) return whole;
  const double log_base = fault == Fault::merge_base_2 ? std::numbers::ln2 : 1;
  double total = 0;
  for (const Part& part : parts) total += std::exp((part.lse - top) * log_base);
  for (const Part& part : parts) {
    const double weight = std::exp((part.lse - top) * log_base) / total;
    for (size_t d = 0; d < part.out.size(); ++d) whole.out[d] += weight * part.out[d];
  }
  whole.lse = top + std::log(total) / log_base;
  return whole;
}

struct Request {
  Fault fault;
  const attnlab_problem& problem;
  const attnlab_buffers& buffers;
  int64_t index;
  const attnlab_sequence& sequence = problem.sequences[index];
  DType dtype = dtype_of(problem.dtype);
  DType kv_dtype = dtype_of(problem.kv_dtype);

  /// By key and head. Each is loaded once, when a query first reads it.
  using Vectors = std::unordered_map<int64_t, std::vector<double>>;
  mutable Vectors keys_loaded, values_loaded;

  const std::vector<double>& cached(Vectors& loaded, const void* cache, attnlab_strides strides,
                                    int64_t dim, int64_t key, int64_t head) const {
    std::vector<double>& vector = loaded[key * problem.kv_heads + head];
    if (vector.empty()) vector = load(kv_dtype, cache, slot(strides, dim, key, head, false), dim);
    return vector;
  }

  int64_t slot(attnlab_strides strides, int64_t dim, int64_t key, int64_t head,
               bool appending) const {
    const int64_t dense_page = problem.page_size * problem.kv_heads * dim;
    if (fault == Fault::dense_append && appending)
      strides = {dense_page, problem.kv_heads * dim, dim};
    if (fault == Fault::page_stride_from_shape) strides.page = dense_page;
    int64_t page =
        buffers.page_table[index * problem.table_width + key / problem.page_size] * strides.page;
    if (fault == Fault::offset_32_bits) page = static_cast<int32_t>(page);
    return page + key % problem.page_size * strides.token + head * strides.head;
  }

  void append_side(const void* fresh, void* cache, attnlab_strides strides, int64_t dim,
                   double scale) const {
    for (int64_t i = 0; i < sequence.append_len; ++i) {
      for (int64_t head = 0; head < problem.kv_heads; ++head) {
        auto vector =
            load(dtype, fresh, ((sequence.append_begin + i) * problem.kv_heads + head) * dim, dim);
        for (double& value : vector) value /= scale;
        store(kv_dtype, vector, cache,
              slot(strides, dim, sequence.kv_len - sequence.append_len + i, head, true));
      }
    }
  }

  bool sees(int64_t query, int64_t key) const {
    const int64_t position = query + (fault == Fault::top_left ? 0 : sequence.q_offset);
    int64_t window = problem.window;
    if (window == 0) return key <= position;
    if (fault == Fault::window_too_wide ||
        (fault == Fault::window_rounded_when_long && window >= 4096))
      ++window;
    if (fault == Fault::window_too_narrow) --window;
    if (fault == Fault::one_edge_missing)
      return key + sequence.q_len + window > query + sequence.kv_len;
    if (fault == Fault::window_skips_prefix && key < sequence.q_offset) return true;
    const int64_t from = fault == Fault::left_bound_per_block ? position - query % 16 : position;
    return key <= position && from - key < window;
  }

  /// Some faults give a hidden key a weight, or multiply its value by a weight of zero.
  bool reads_hidden(int64_t query, int64_t key) const {
    const int64_t position = sequence.q_offset + query;
    if (key >= sequence.kv_len) return fault == Fault::nan_from_page_tail;
    if (key <= position) {
      return fault == Fault::nan_from_left_of_window &&
             key / problem.page_size == (position - problem.window + 1) / problem.page_size;
    }
    return fault == Fault::finite_mask ||
           (fault == Fault::softcap_after_mask && problem.softcap != 0);
  }

  double score(const std::vector<double>& q, const std::vector<double>& k, int64_t head,
               int64_t distance) const {
    const auto kept = [&](double value) {
      return fault == Fault::eager ? rounded(dtype, value) : static_cast<float>(value);
    };
    double score = std::transform_reduce(q.begin(), q.end(), k.begin(), 0.0);
    score = kept(score * (fault == Fault::kv_scales_ignored ? 1 : problem.k_scale));
    if (fault != Fault::scale_missing) score = kept(score * problem.scale);
    if (problem.softcap != 0) score = problem.softcap * std::tanh(score / problem.softcap);
    if (buffers.alibi_slopes == nullptr) return score;
    return score - (fault == Fault::alibi_sign ? -1 : 1) * buffers.alibi_slopes[head] *
                       static_cast<double>(distance);
  }

  double hidden_score(int64_t query) const {
    if (sequence.q_offset + query < 0) return -INFINITY;
    return fault == Fault::finite_mask          ? -1e4
           : fault == Fault::softcap_after_mask ? -problem.softcap
                                                : -INFINITY;
  }

  Part attend_keys(int64_t query, int64_t head, int64_t begin, int64_t end) const {
    const int64_t kv_head = fault == Fault::head_map ? head % problem.kv_heads
                                                     : head / (problem.q_heads / problem.kv_heads);
    const auto q = load(dtype, buffers.q,
                        ((sequence.q_begin + query) * problem.q_heads + head) * problem.head_dim,
                        problem.head_dim);
    std::vector<std::pair<double, int64_t>> scores;
    for (int64_t key = begin; key < end; ++key) {
      if (key < sequence.kv_len && sees(query, key)) {
        const auto& k =
            cached(keys_loaded, buffers.k_cache, problem.k_strides, problem.head_dim, key, kv_head);
        scores.emplace_back(score(q, k, head, std::abs(sequence.q_offset + query - key)), key);
      } else if (reads_hidden(query, key)) {
        scores.emplace_back(hidden_score(query), key);
      }
    }
    Part part{std::vector<double>(problem.v_dim)};
    const double top = scores.empty() ? -INFINITY : std::ranges::max(scores).first;
    if (top == -INFINITY) return part;
    double total = 0;
    for (const auto& each : scores) total += std::exp(each.first - top);
    for (const auto& [score, key] : scores) {
      const auto& v =
          cached(values_loaded, buffers.v_cache, problem.v_strides, problem.v_dim, key, kv_head);
      const double weight =
          rounded(fault == Fault::eager ? dtype : DType::f32, std::exp(score - top) / total);
      for (size_t d = 0; d < v.size(); ++d) part.out[d] += weight * v[d];
    }
    for (double& value : part.out) {
      if (fault == Fault::f16_accumulator && std::isinf(rounded(DType::f16, value * total)))
        value *= INFINITY;
      if (fault != Fault::kv_scales_ignored) value *= problem.v_scale;
    }
    part.lse = top + std::log(total);
    return part;
  }

  Part attend_row(int64_t query, int64_t head) const {
    int64_t keys = sequence.kv_len;
    if (fault == Fault::length_16_bits) keys = static_cast<uint16_t>(keys);
    if (fault == Fault::nan_from_page_tail)
      keys += (problem.page_size - keys % problem.page_size) % problem.page_size;
    const bool split =
        keys >= (fault == Fault::batch_dependent ? 512 * problem.batch * problem.batch : 512);
    const int64_t middle = split ? keys / 2 : keys;
    const int64_t lost = fault == Fault::split_drops_key && keys >= 10'000 ? 1 : 0;
    std::vector parts{attend_keys(query, head, 0, middle),
                      attend_keys(query, head, middle + lost, keys)};
    for (Part& part : parts) {
      for (double& value : part.out) value = rounded(DType::f32, value);
    }
    if (buffers.sink_logits != nullptr) {
      const Part sink{std::vector<double>(problem.v_dim), buffers.sink_logits[head]};
      parts.insert(parts.end(), split && fault == Fault::sink_per_split ? 2 : 1, sink);
    }
    Part whole = join(parts, Fault::none);
    if (fault == Fault::empty_row && whole.lse == -INFINITY) std::ranges::fill(whole.out, NAN);
    if (fault == Fault::lse_base_2) whole.lse *= std::numbers::log2e;
    return whole;
  }
};

Fault fault_of(const attnlab_plan* plan) { return *static_cast<const Fault*>(plan->state); }

attnlab_status append(const attnlab_problem* problem, const attnlab_plan* plan,
                      const attnlab_buffers* buffers, attnlab_message*) {
  for (int64_t index = 0; index < problem->batch; ++index) {
    const Request request{fault_of(plan), *problem, *buffers, index};
    request.append_side(buffers->k_new, buffers->k_cache, problem->k_strides, problem->head_dim,
                        problem->k_scale);
    request.append_side(buffers->v_new, buffers->v_cache, problem->v_strides, problem->v_dim,
                        problem->v_scale);
  }
  return ATTNLAB_OK;
}

attnlab_status attend(const attnlab_problem* problem, const attnlab_plan* plan,
                      const attnlab_buffers* buffers, attnlab_message*) {
  const Fault fault = fault_of(plan);
  if (fault == Fault::crash && problem->window != 0) std::raise(SIGKILL);
  if (fault == Fault::hang && problem->window != 0)
    std::this_thread::sleep_for(std::chrono::hours(1));
  for (int64_t index = 0; index < problem->batch; ++index) {
    const Request request{fault, *problem, *buffers, index};
    if (fault == Fault::empty_request && request.sequence.kv_len == 0 && problem->batch > 1) break;
    for (int64_t row = 0; row < request.sequence.q_len * problem->q_heads; ++row) {
      const Part result = request.attend_row(row / problem->q_heads, row % problem->q_heads);
      const int64_t at = request.sequence.q_begin * problem->q_heads + row;
      store(request.dtype, result.out, buffers->out, at * problem->v_dim);
      buffers->lse[at] = static_cast<float>(result.lse);
    }
  }
  return ATTNLAB_OK;
}

attnlab_status merge_rows(const attnlab_merge& merge, Fault fault) {
  for (int64_t row = 0; row < merge.rows; ++row) {
    std::vector<Part> parts;
    for (int64_t at = row; at < merge.parts * merge.rows; at += merge.rows) {
      parts.push_back({load(dtype_of(merge.dtype), merge.part_out, at * merge.v_dim, merge.v_dim),
                       merge.part_lse[at]});
    }
    const Part whole = join(parts, fault);
    store(dtype_of(merge.dtype), whole.out, merge.out, row * merge.v_dim);
    merge.lse[row] = static_cast<float>(whole.lse);
  }
  return ATTNLAB_OK;
}

template <Fault fault>
attnlab_kernel kernel_with(const char* name) {
  static Fault state = fault;
  return {.size = sizeof(attnlab_kernel),
          .name = name,
          .dtypes = ATTNLAB_F32 | ATTNLAB_F16 | ATTNLAB_BF16,
          .features = ATTNLAB_WINDOW | ATTNLAB_SOFTCAP | ATTNLAB_ALIBI | ATTNLAB_SINK_LOGITS |
                      ATTNLAB_EMPTY_ROWS | ATTNLAB_KV_DTYPE | ATTNLAB_BATCH_INVARIANT | ATTNLAB_LSE,
          .plan = [](const attnlab_problem*, attnlab_plan* plan,
                     attnlab_message*) { return plan->state = &state, ATTNLAB_OK; },
          .append = append,
          .attend = attend,
          .merge = [](const attnlab_merge* merge,
                      attnlab_message*) { return merge_rows(*merge, fault); }};
}

template <size_t... Index>
std::vector<attnlab_kernel> all_kernels(std::index_sequence<Index...> /*indices*/) {
  return {kernel_with<Fault::none>("right"), kernel_with<Fault::eager>("eager"),
          kernel_with<planted[Index].fault>(planted[Index].name)...};
}

}  // namespace
}  // namespace attnlab::conformance

const attnlab_plugin* attnlab_plugin_entry() {
  using namespace attnlab::conformance;
  constexpr size_t count = std::ranges::count(planted, Home::kernel, &Planted::home);
  static const std::vector<attnlab_kernel> kernels = all_kernels(std::make_index_sequence<count>());
  static std::array<const attnlab_kernel*, count + 3> list{};
  for (size_t i = 0; i < kernels.size(); ++i) list[i] = &kernels[i];
  static const attnlab_plugin plugin{sizeof plugin, ATTNLAB_ABI_VERSION, ATTNLAB_HOST_MEMORY,
                                     list.data()};
  return &plugin;
}
