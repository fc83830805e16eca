// A model whose attention is an exact checksum of the values that each query sees. It is fast
// enough for a hundred thousand steps, needs nothing but core, and no rounding hides a wrong key.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "core/cache/cache_set.h"
#include "core/run/executor.h"
#include "core/support/error.h"

namespace attnlab {

/// Whole numbers below 256, so that sums of a few hundred of them are exact.
using TokenValues = std::vector<float>;

template <class ValueAt>
float checksum(const Spec& spec, int64_t position, const ValueAt& value_at) {
  float sum = 0;
  for (int64_t key = 0; key <= position; ++key) {
    const bool visible = !spec.window || position - key < *spec.window || key < spec.sink_tokens;
    if (visible) sum += value_at(key) * static_cast<float>(1 + key % 13);
  }
  return sum;
}

class ChecksumPlan final : public Plan {
 public:
  explicit ChecksumPlan(const Problem& problem) : problem_(problem) {}

  int64_t workspace_bytes() const override { return 0; }
  std::string variant() const override { return "checksum"; }

  void append(const Buffers& buffers) override {
    for (size_t i = 0; i < problem_.sequences.size(); ++i) {
      const Sequence& sequence = problem_.sequences[i];
      for (int64_t row = 0; row < sequence.append_len; ++row) {
        const int64_t position = sequence.kv_len - sequence.append_len + row;
        const float value = static_cast<const float*>(buffers.v_new)[sequence.append_begin + row];
        slot(buffers, buffers.k_cache, i, position) = value;
        slot(buffers, buffers.v_cache, i, position) = value;
      }
    }
  }

  void attend(const Buffers& buffers) override {
    for (size_t i = 0; i < problem_.sequences.size(); ++i) {
      const Sequence& sequence = problem_.sequences[i];
      const auto stored = [&](int64_t key) {
        return (slot(buffers, buffers.k_cache, i, key) + slot(buffers, buffers.v_cache, i, key)) /
               2;
      };
      for (int64_t row = 0; row < sequence.q_len; ++row) {
        static_cast<float*>(buffers.out)[sequence.q_begin + row] =
            checksum(problem_.layer.spec, sequence.q_offset + row, stored);
      }
    }
  }

 private:
  float& slot(const Buffers& buffers, void* side, size_t sequence, int64_t position) const {
    const PageLayout& pages = problem_.pages;
    const PageId page =
        buffers.page_table[sequence * problem_.table_width + position / pages.page_size];
    return static_cast<float*>(side)[page * pages.v.page + position % pages.page_size];
  }

  const Problem& problem_;
};

class ChecksumKernel final : public Kernel {
 public:
  ChecksumKernel() : Kernel({"checksum", "", {DType::f32}, original_features}, cpu_device()) {}
  void merge(const Merge& /*merge*/) const override { throw Unsupported("checksums do not merge"); }

 private:
  std::unique_ptr<Plan> make_plan(const Problem& problem) const override {
    return std::make_unique<ChecksumPlan>(problem);
  }
};

/// What each request's tokens are. Queries, keys and values are all the same number.
struct Texts final : TokenSource {
  std::map<RequestId, TokenValues> of;

  const std::byte* value(RequestId request, int64_t position) const override {
    return reinterpret_cast<const std::byte*>(&of.at(request).at(position));
  }
  const std::byte* key(RequestId request, int64_t position) const override {
    return value(request, position);
  }
  const std::byte* query(RequestId request, int64_t position) const override {
    return value(request, position);
  }
};

/// One audited executor for each spec.
class ChecksumModel {
 public:
  ChecksumModel(std::vector<Spec> specs, CacheOptions cache, const Capacity& capacity)
      : specs_(std::move(specs)) {
    for (const Spec& spec : specs_) {
      const Layer layer{1, 1, 1, 1, DType::f32, DType::f32, 1, 1, spec};
      CacheOptions own = cache;
      if (own.kind == CacheKind::rotating && !spec.window) own.kind = CacheKind::contiguous;
      executors_.push_back(std::make_unique<Executor>(kernel_, layer, RunOptions{own}, capacity));
    }
  }

  std::vector<Cache*> layers() const {
    std::vector<Cache*> caches;
    caches.reserve(executors_.size());
    for (const auto& executor : executors_) caches.push_back(executor.get());
    return caches;
  }

  /// Expects every output to be that of the request alone, and gives each request's last one,
  /// summed over the layers.
  std::map<RequestId, float> run(std::span<const Work> step, const Texts& texts) {
    std::map<RequestId, float> last;
    for (size_t layer = 0; layer < specs_.size(); ++layer) {
      const std::vector<double> out = executors_[layer]->run(step, texts).out.values();
      size_t row = 0;
      for (const Work& work : step) {
        const TokenValues& text = texts.of.at(work.request);
        for (int64_t position = work.q_offset; position < work.q_offset + work.q_len; ++position) {
          EXPECT_EQ(out[row++], alone(layer, text, position))
              << "layer " << layer << ", request " << work.request << ", query " << position;
        }
        last[work.request] += static_cast<float>(out[row - 1]);
      }
    }
    return last;
  }

  /// What run gives for the last token of `text`, with no cache.
  float alone(const TokenValues& text) const {
    float sum = 0;
    for (size_t layer = 0; layer < specs_.size(); ++layer) {
      sum += alone(layer, text, std::ssize(text) - 1);
    }
    return sum;
  }

  bool holds_no_page() const {
    return std::ranges::all_of(executors_, [](const auto& executor) {
      return executor->pages().free_pages() == executor->pages().total_pages();
    });
  }

 private:
  float alone(size_t layer, const TokenValues& text, int64_t position) const {
    return checksum(specs_[layer], position, [&](int64_t key) { return text[key]; });
  }

  ChecksumKernel kernel_;
  std::vector<Spec> specs_;
  std::vector<std::unique_ptr<Executor>> executors_;
};

}  // namespace attnlab
