#include "bench/sweep/verify.h"
#include <algorithm>
#include <cmath>
#include <numeric>
#include "core/support/error.h"
#include "core/support/random.h"

namespace attnlab {
namespace {

/// The work that verifying a phase may cost, in FLOPs of attention. The oracle takes a few tenths
/// of a second for this many.
constexpr double sampling_budget = 1e9;
/// What fetching a byte of K or V costs the oracle, in the same unit.
constexpr double cost_per_byte = 8;

double cost_of_everything(const Point& point, Phase phase, double tokens) {
  if (phase == Phase::append) return tokens * kv_bytes_per_token(point.layer) * 8 * cost_per_byte;
  const Effort effort = rough_effort(point, phase);
  return effort.flops + effort.kv_bytes * cost_per_byte;
}

/// Positions where a chunk, a page or a rule of the mask begins, and so faults are likeliest.
std::vector<int64_t> boundaries(const Point& point, const Job& job) {
  const Spec& spec = point.layer.spec;
  const int64_t first = job.q_offset;
  const auto next_multiple = [&](int64_t size) { return (first / size + 1) * size; };
  const int64_t window = spec.window.value_or(0);
  return {first + point.run.chunk,
          first + (job.q_len - 1) / point.run.chunk * point.run.chunk,
          next_multiple(point.run.cache.page_size),
          spec.local_block ? next_multiple(*spec.local_block) : 0,
          window,
          window + spec.sink_tokens,
          spec.prefix};
}

/// Bounds the memory that the oracle's results take.
constexpr size_t positions_at_once = 256;

/// Rows that are not finite join the sample, where the comparison names the fault.
std::vector<int64_t> with_first_non_finite(std::vector<int64_t> positions, const Tensor& out,
                                           const Sequence& sequence) {
  for (int64_t position = sequence.q_offset; position < sequence.q_offset + sequence.q_len;
       ++position) {
    const std::vector<double> row =
        out.rows(position + sequence.q_begin - sequence.q_offset, 1).values();
    if (std::ranges::all_of(row, [](double value) { return std::isfinite(value); })) continue;
    if (std::ranges::count(positions, position) == 0) positions.push_back(position);
    break;
  }
  return positions;
}

void add_quantization(const Expected& exact, const Expected& stored, Verification& verification) {
  for (size_t i = 0; i < exact.out.size(); ++i) {
    verification.exact_squares += std::pow(exact.out[i], 2);
    verification.quantization_squares += std::pow(stored.out[i] - exact.out[i], 2);
  }
}

}  // namespace

Sample::Sample(const Point& point, Phase phase, Verify verify, int64_t seed) {
  const Job job = positions_of(point, phase);
  const double tokens = tokens_in(point, phase);
  const double cost = cost_of_everything(point, phase, tokens);
  everything_ = verify == Verify::full || cost <= sampling_budget;
  if (everything_) return;

  const int64_t first = job.q_offset;
  const int64_t last = first + job.q_len - 1;
  const RequestId last_request = point.batch - 1;
  chosen_ = {{0, first}, {0, last}, {last_request, first}, {last_request, last}};
  for (const int64_t boundary : boundaries(point, job)) {
    if (boundary > first && boundary <= last) chosen_.insert({{0, boundary - 1}, {0, boundary}});
  }
  // Requests take turns, so that a large batch is covered evenly.
  Random random{seed, static_cast<int64_t>(phase)};
  const RequestId start = random.below(point.batch);
  const auto draws =
      static_cast<int64_t>(std::clamp(tokens * sampling_budget / cost / 2, 2.0, 64.0));
  for (int64_t draw = 0; draw < draws; ++draw) {
    chosen_.insert({(start + draw) % point.batch, first + random.below(job.q_len)});
  }
  if (point.mixed == 0 || phase == Phase::decode) return;
  for (const int64_t each : {int64_t{0}, random.below(point.mixed), point.mixed - 1})
    chosen_.insert({point.batch + each, first});
}

std::vector<int64_t> Sample::positions(RequestId request, int64_t first, int64_t count) const {
  std::vector<int64_t> positions(everything_ ? count : 0);
  std::iota(positions.begin(), positions.end(), first);
  const auto end = chosen_.lower_bound({request, first + count});
  for (auto chosen = chosen_.lower_bound({request, first}); chosen != end; ++chosen) {
    positions.push_back(chosen->second);
  }
  return positions;
}

void Verification::add(double ratio, const std::function<std::string()>& describe) {
  error_ratio = std::max(error_ratio, ratio);
  if (ratio > 1 && fault.empty()) fault = describe();
}

Verification& Verification::operator+=(const Verification& later) {
  add(later.error_ratio, [&] { return later.fault; });
  rows_checked += later.rows_checked;
  exact_squares += later.exact_squares;
  quantization_squares += later.quantization_squares;
  return *this;
}

void verify_queries(const Layer& layer, const TokenSource& tokens, const QueriesUnderTest& queries,
                    const Output& output, const AttendJudgement& judgement,
                    Verification& verification) {
  const auto oracle = [&](const Layer& of, std::span<const int64_t> positions,
                          Allowance allowance) {
    const auto ask = [&](std::span<const int64_t> asked) {
      const SequenceData data = sequence_data(of, tokens, queries.request, judgement.kv_len);
      return expect(of, data, asked, allowance);
    };
    if (judgement.answers == nullptr) return ask(positions);
    const auto [products, weights, accumulator, tensor_cores] = allowance.precision;
    const std::string source =
        fmt::format("{} {} {} {} {} {} {} {}", queries.request, judgement.kv_len, of.converts_kv(),
                    static_cast<int>(allowance.tolerance), to_text(products), to_text(weights),
                    to_text(accumulator), tensor_cores);
    return judgement.answers->find_or_ask(source, positions, ask);
  };
  const std::span<const int64_t> all = queries.positions;
  for (size_t done = 0; done < all.size(); done += positions_at_once) {
    const auto positions = all.subspan(done, std::min(positions_at_once, all.size() - done));
    const auto rows = [&](const Tensor& of) {
      return of.select(positions, queries.to_row).values();
    };
    const Expected expected = oracle(layer, positions, judgement.allowance);
    if (layer.converts_kv()) {
      add_quantization(oracle(without_conversion(layer), positions, Tolerance::none), expected,
                       verification);
    }
    const Discrepancy worst = compare(expected, rows(output.out),
                                      judgement.has_lse ? rows(output.lse) : std::vector<double>{});
    verification.add(worst.ratio, [&] {
      return fmt::format("request {}, query {}: {}", queries.request, positions[worst.token],
                         worst.describe());
    });
  }
  verification.rows_checked += std::ssize(all);
}

void verify_attend(const StepUnderTest& step, const Output& output, const Sample& sample,
                   const AttendJudgement& judgement, Verification& verification) {
  for (size_t i = 0; i < step.work.size(); ++i) {
    const RequestId request = step.work[i].request;
    const Sequence& sequence = step.problem.sequences[i];
    const std::vector<int64_t> positions = with_first_non_finite(
        sample.positions(request, sequence.q_offset, sequence.q_len), output.out, sequence);
    AttendJudgement own = judgement;
    if (own.kv_len == each_requests_keys) own.kv_len = sequence.kv_len;
    verify_queries(step.problem.layer, step.tokens,
                   {request, positions, sequence.q_begin - sequence.q_offset}, output, own,
                   verification);
  }
}

void verify_append(const StepUnderTest& step, const Sample& sample, Verification& verification) {
  for (size_t i = 0; i < step.work.size(); ++i) {
    const RequestId request = step.work[i].request;
    const Sequence& sequence = step.problem.sequences[i];
    const std::vector<int64_t> positions =
        sample.positions(request, sequence.kv_len - sequence.append_len, sequence.append_len);
    const std::string fault = step.executor.misplaced(step.tokens, request, positions);
    verification.add(fault.empty() ? 0 : INFINITY, [&] { return "append did not put " + fault; });
    verification.rows_checked += std::ssize(positions);
  }
}

}  // namespace attnlab
