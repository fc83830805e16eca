#include "core/run/staged_step.h"
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>
#include "core/attention/terms.h"
#include "core/support/error.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

constexpr int64_t canary_bytes = 256;
constexpr std::uint8_t canary = 0xa5;
constexpr std::uint8_t nan_byte = 0xff;

}  // namespace

GuardedTensor::GuardedTensor(Device& device, const char* name, DType dtype, Shape shape)
    : device_(device),
      name_(name),
      dtype_(dtype),
      shape_(std::move(shape)),
      bytes_(bytes_of(dtype_, shape_)),
      memory_(device.allocate(bytes_ + canary_bytes)) {
  poison();
  device_.fill(data() + bytes_, canary, canary_bytes);
}

void GuardedTensor::poison() const { device_.fill(data(), nan_byte, bytes_); }

void GuardedTensor::require_intact() const {
  std::array<std::uint8_t, canary_bytes> tail{};
  device_.copy(tail.data(), data() + bytes_, canary_bytes);
  if (std::ranges::count(tail, canary) != canary_bytes) {
    throw KernelFailure("the kernel wrote past the end of {}", name_);
  }
}

Tensor GuardedTensor::download() const {
  require_intact();
  Tensor tensor(dtype_, shape_);
  device_.copy(tensor.row(0), data(), bytes_);
  return tensor;
}

// An lse that was never written still has the bits that it was poisoned with.
bool has_lse(const Output& output, const KernelInfo& kernel) {
  if ((kernel.features & ATTNLAB_LSE) == 0) return false;
  const auto* const first = reinterpret_cast<const std::uint32_t*>(output.lse.row(0));
  return !kernel.lse_is_optional ||
         std::count(first, first + output.lse.elements(), UINT32_MAX) == 0;
}

TimedPlan timed_plan(const Kernel& kernel, const Problem& problem) {
  TimedPlan timed;
  timed.seconds = cpu_device().time([&] { timed.plan = kernel.plan(problem); });
  return timed;
}

StagedStep::StagedStep(const Kernel& kernel, Problem problem, const Inputs& inputs)
    : device_(kernel.device()),
      problem_(std::move(problem)),
      planned_(timed_plan(kernel, problem_)),
      out_(device_, "out", problem_.layer.dtype,
           {problem_.query_tokens(), problem_.layer.q_heads, problem_.layer.v_dim}),
      lse_(device_, "lse", DType::f32, {problem_.query_tokens(), problem_.layer.q_heads}),
      workspace_(device_, "its workspace", DType::u8, {planned_.plan->workspace_bytes()}),
      tensors_(problem_, inputs.work, inputs.tokens) {
  buffers_ = {
      .size = sizeof(Buffers),
      .sequences = hold<Sequence>("sequences", problem_.sequences),
      .k_cache = inputs.storage.arrays().k,
      .v_cache = inputs.storage.arrays().v,
      .out = out_.data(),
      .lse = reinterpret_cast<float*>(lse_.data()),
      .workspace = workspace_.data(),
      .stream = device_.stream(),
      .cache = inputs.storage.arrays(),
  };
  for (const HeadTerm& row : head_terms())
    buffers_.*row.buffer = hold<float>(row.term.name, problem_.layer.*row.field);
  stage_page_table(inputs);
  stage_tokens(inputs);
  if (problem_.extents.extra_indices.heads > 0 && attends_) stage_extra_keys(inputs);
}

void StagedStep::append() {
  if (appends_) planned_.plan->append(buffers_);
}

void StagedStep::prepare() {
  if (attends_ && !std::exchange(is_prepared_, true)) planned_.plan->prepare(buffers_);
}

void StagedStep::attend() {
  if (attends_) planned_.plan->attend(buffers_);
}

Output StagedStep::output() const {
  device_.synchronize();
  workspace_.require_intact();
  return {out_.download(), lse_.download()};
}

void StagedStep::poison_results() const {
  device_.synchronize();
  out_.poison();
  lse_.poison();
}

StagedStep::InputCopies StagedStep::copy_inputs() const {
  InputCopies copies;
  for (const Input& input : held_) {
    std::vector<std::byte>& copy = copies.emplace_back(input.bytes);
    if (input.bytes > 0) device_.copy(copy.data(), input.memory.get(), input.bytes);
  }
  return copies;
}

void StagedStep::require_unchanged(const InputCopies& before) const {
  if (before.empty()) return;
  const InputCopies after = copy_inputs();
  for (size_t i = 0; i < after.size(); ++i) {
    if (!after[i].empty() && std::memcmp(after[i].data(), before[i].data(), after[i].size()) != 0)
      throw KernelFailure("it changed its input {}", held_[i].name);
  }
}

template <class T>
const T* StagedStep::hold(const std::string& name, std::span<const T> values) {
  held_.push_back({name, static_cast<int64_t>(values.size_bytes()), device_.upload(values)});
  return reinterpret_cast<const T*>(held_.back().memory.get());
}

void StagedStep::stage_page_table(const Inputs& inputs) {
  std::vector<PageId> table(inputs.work.size() * problem_.table_width, inputs.pages.void_page());
  for (size_t i = 0; i < inputs.work.size(); ++i) {
    std::ranges::copy(inputs.pages.pages(inputs.work[i].request), &table[i * problem_.table_width]);
  }
  buffers_.page_table = hold<PageId>("page_table", table);
  if (problem_.extents.indices.heads > 0 && problem_.layer.index_block == 1) {
    buffers_.index_slots =
        hold<int32_t>("index_slots", tensors_.slots_of(query_term("indices"), table));
  }
}

// The extra keys are an input of the step, in a cache that is laid out like the first.
void StagedStep::stage_extra_keys(const Inputs& inputs) {
  const Layer& layer = problem_.layer;
  CacheOptions options = inputs.cache;
  options.spare_pages = 0;
  int64_t used = 0;
  for (const int64_t length : problem_.extra_lens) used += ceil_div(length, options.page_size);
  std::vector<PageId> order(used);
  std::iota(order.begin(), order.end(), 0);
  Random{options.seed, 1}.shuffle(std::span(order));
  const Storage& storage = extra_.emplace(device_, layer, options, used + 1);

  std::vector<PageId> table(inputs.work.size() * problem_.extra_table_width,
                            static_cast<PageId>(used));
  auto next_page = order.begin();
  for (size_t i = 0; i < inputs.work.size(); ++i) {
    for (int64_t key = 0; key < problem_.extra_lens[i]; ++key) {
      PageId& page = table[i * problem_.extra_table_width + key / options.page_size];
      if (key % options.page_size == 0) page = *next_page++;
      for (const Side side : layer.stored_sides()) {
        write_token(device_, layer, storage.side(side), {page, key % options.page_size},
                    inputs.tokens.extra_vectors(side, inputs.work[i].request, key));
      }
    }
  }
  buffers_.extra = storage.arrays();
  buffers_.extra_page_table = hold<PageId>("extra_page_table", table);
  buffers_.extra_slots =
      hold<int32_t>("extra_slots", tensors_.slots_of(query_term("extra_indices"), table));
}

void StagedStep::stage_tokens(const Inputs& inputs) {
  enum class Rows { queries, new_keys };
  const auto gather = [&](const std::string& name, Rows rows, auto token_at,
                          int64_t token_bytes) -> const void* {
    const bool queries = rows == Rows::queries;
    std::vector<std::byte> packed;
    packed.reserve((queries ? problem_.query_tokens() : problem_.appended_tokens()) * token_bytes);
    for (size_t i = 0; i < inputs.work.size(); ++i) {
      const Sequence& sequence = problem_.sequences[i];
      const int64_t count = queries ? sequence.q_len : sequence.append_len;
      const int64_t first = queries ? sequence.q_offset : sequence.kv_len - count;
      for (int64_t position = first; position < first + count; ++position) {
        const std::byte* token =
            std::invoke(token_at, inputs.tokens, inputs.work[i].request, position);
        packed.insert(packed.end(), token, token + token_bytes);
      }
    }
    return hold<std::byte>(name, packed);
  };

  const Layer& layer = problem_.layer;
  const int64_t element = size_of(layer.dtype);
  buffers_.k_new =
      gather("k_new", Rows::new_keys, &TokenSource::key, layer.kv_heads * layer.head_dim * element);
  if (!layer.latent)
    buffers_.v_new = gather("v_new", Rows::new_keys, &TokenSource::value,
                            layer.kv_heads * layer.v_dim * element);
  buffers_.q =
      gather("q", Rows::queries, &TokenSource::query, layer.q_heads * layer.head_dim * element);
  for (const QueryTerm& row : query_terms())
    row.buffer.set(buffers_, hold<std::byte>(row.term.name, tensors_.bytes_of(row)));
}

}  // namespace attnlab
