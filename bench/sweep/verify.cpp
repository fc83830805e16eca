#include "bench/sweep/verify.h"

#include <algorithm>
#include <cmath>

#include "core/support/error.h"

namespace attnlab {
namespace {

/// Bounds the memory that the oracle's results take.
constexpr size_t positions_at_once = 256;

std::vector<double> gather_rows(const Tensor& tensor, std::span<const int64_t> positions,
                                int64_t to_row) {
  const int64_t width = tensor.row_bytes() / size_of(tensor.dtype());
  std::vector<double> values(positions.size() * width);
  for (size_t i = 0; i < positions.size(); ++i) {
    widen(tensor.dtype(), tensor.row(positions[i] + to_row),
          std::span(values).subspan(i * width, width));
  }
  return values;
}

/// Rows that are not finite join the sample, where the comparison names the fault.
std::vector<int64_t> with_first_non_finite(std::vector<int64_t> positions, const Tensor& out,
                                           const Sequence& sequence) {
  for (int64_t position = sequence.q_offset; position < sequence.q_offset + sequence.q_len;
       ++position) {
    const std::vector<double> row =
        gather_rows(out, {&position, 1}, sequence.q_begin - sequence.q_offset);
    if (std::ranges::all_of(row, [](double value) { return std::isfinite(value); })) continue;
    if (std::ranges::count(positions, position) == 0) positions.push_back(position);
    break;
  }
  return positions;
}

Layer without_conversion(Layer layer) {
  layer.kv_dtype = layer.dtype;
  layer.k_scale = layer.v_scale = 1;
  return layer;
}

void add_quantization(const Expected& exact, const Expected& stored, Verification& verification) {
  for (size_t i = 0; i < exact.out.size(); ++i) {
    verification.exact_squares += std::pow(exact.out[i], 2);
    verification.quantization_squares += std::pow(stored.out[i] - exact.out[i], 2);
  }
}

}  // namespace

void Verification::add(double ratio, const std::function<std::string()>& describe) {
  error_ratio = std::max(error_ratio, ratio);
  if (ratio > 1 && fault.empty()) fault = describe();
}

void verify_queries(const Layer& layer, const TokenSource& tokens, const QueriesUnderTest& queries,
                    const Output& output, const AttendJudgement& judgement,
                    Verification& verification) {
  const SequenceData data = sequence_data(layer, tokens, queries.request, judgement.kv_len);
  const std::span<const int64_t> all = queries.positions;
  for (size_t done = 0; done < all.size(); done += positions_at_once) {
    const auto positions = all.subspan(done, std::min(positions_at_once, all.size() - done));
    const auto rows = [&](const Tensor& of) { return gather_rows(of, positions, queries.to_row); };
    const Expected expected = expect(layer, data, positions, judgement.tolerance);
    if (layer.converts_kv()) {
      const Layer exact = without_conversion(layer);
      const SequenceData given = sequence_data(exact, tokens, queries.request, judgement.kv_len);
      add_quantization(expect(exact, given, positions, Tolerance::none), expected, verification);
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
    verify_queries(step.problem.layer, step.tokens,
                   {request, positions, sequence.q_begin - sequence.q_offset}, output, judgement,
                   verification);
  }
}

void verify_append(const StepUnderTest& step, const Sample& sample, Verification& verification) {
  const Layer& layer = step.problem.layer;
  for (size_t i = 0; i < step.work.size(); ++i) {
    const RequestId request = step.work[i].request;
    const Sequence& sequence = step.problem.sequences[i];
    const SequenceData data = sequence_data(layer, step.tokens, request, sequence.kv_len);
    for (const int64_t position :
         sample.positions(request, sequence.kv_len - sequence.append_len, sequence.append_len)) {
      const auto check = [&](const char* side, const Tensor& stored, double scale,
                             const SequenceData::Reader& read) {
        std::vector<double> right(stored.shape()[1]);
        for (int64_t head = 0; head < layer.kv_heads; ++head) {
          read(position, head, right);
          const auto same = [&](double held, double value) { return held * scale == value; };
          const bool intact = std::ranges::equal(stored.rows(head, 1).values(), right, same);
          verification.add(intact ? 0 : INFINITY, [&] {
            return fmt::format("request {}: {} {} of head {} is not in its slot after append",
                               request, side, position, head);
          });
        }
      };
      const StoredToken stored = step.executor.read(request, position);
      check("key", stored.k, layer.k_scale, data.key);
      check("value", stored.v, layer.v_scale, data.value);
      ++verification.rows_checked;
    }
  }
}

}  // namespace attnlab
