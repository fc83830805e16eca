// Any small error fits the bound of a lower precision, so that alone names no cause. Each of these
// experiments has an outcome that only the rounding in question gives.
#include <algorithm>
#include <bit>
#include <cmath>

#include "check/attempt.h"
#include "check/diagnosis/diagnosis.h"

namespace attnlab::conformance {
namespace {

/// A format, and the dtype that has as many significant bits.
struct Grid {
  Format format;
  DType dtype;
};

/// The coarsest first.
constexpr std::array<Grid, 3> grids{
    {{Format::fp8, DType::fp8}, {Format::bf16, DType::bf16}, {Format::f16, DType::f16}}};

class Experiments {
 public:
  Experiments(Subject& subject, Trial trial) : subject_(subject), trial_(std::move(trial)) {}

  /// Keys on the grid give the very same bits when they are moved a little off it.
  bool rounds_products_to(DType grid) const {
    Case item = make_case(with_data(trial_, Scores::normal, Values::mixed));
    item.k = item.k.as(grid).as(item.layer.dtype);
    const std::optional<Output> on_grid = try_attend(subject_, item, trial_.run);
    std::vector<double> keys = item.k.values();
    for (double& key : keys) key *= 1 + unit_roundoff(grid) / 4;
    item.k = Tensor(item.layer.dtype, item.k.shape(), keys);
    const std::optional<Output> off_grid = try_attend(subject_, item, trial_.run);
    return on_grid && off_grid && on_grid->out == off_grid->out;
  }

  bool overflows_f16() const {
    const Trial huge = with_data(trial_, Scores::focused, Values::huge);
    return has_fitting_data(huge) && attempt(subject_, huge).severity() == Severity::not_finite;
  }

  /// Keys with values of 1 and -1, whose weights differ by less than the grid can tell, cancel.
  bool rounds_weights_to(DType grid) const {
    const double gap = unit_roundoff(grid) / 4;
    return loses([&](int64_t key) { return key % 2 == 0 ? 0 : -gap; },
                 [](int64_t key) { return key % 2 == 0 ? 1.0 : -1.0; });
  }

  /// Small values between a large one and its opposite are lost.
  bool sums_in(DType grid) const {
    const int64_t keys = trial_.longest_kv_len();
    const double small = 256 * unit_roundoff(grid) / static_cast<double>(keys);
    return loses([](int64_t) { return 0.0; },
                 [&](int64_t key) { return key == 0          ? 256
                                           : key == keys - 1 ? -256
                                                             : small; });
  }

 private:
  /// Whether the last query's output is off by more than half, given each key's score and
  /// value.
  template <class Score, class Value>
  bool loses(const Score& score, const Value& value) const {
    Case item = make_case(as_probe(trial_));
    const Layer& layer = item.layer;
    std::vector<double> q(item.q.elements());
    std::vector<double> k(item.k.elements());
    std::vector<double> v(item.v.elements());
    for (size_t i = 0; i < q.size(); i += layer.head_dim) q[i] = 1 / layer.scale();
    for (int64_t i = 0; i < std::ssize(k); i += layer.head_dim)
      k[i] = score(i / layer.head_dim / layer.kv_heads);
    for (int64_t i = 0; i < std::ssize(v); ++i) v[i] = value(i / layer.v_dim / layer.kv_heads);
    item.q = Tensor(layer.dtype, item.q.shape(), q);
    item.k = Tensor(layer.dtype, item.k.shape(), k);
    item.v = Tensor(layer.dtype, item.v.shape(), v);
    const std::optional<Output> output = try_attend(subject_, item, trial_.run);
    if (!output) return false;
    const std::vector<int64_t> last{item.q.shape()[0] - 1};
    const double right = expect_rows(item, {.layer = layer}, last, Tolerance::none).out[0];
    return std::abs(output->out.select(last).values()[0] - right) > std::abs(right) / 2;
  }

  Subject& subject_;
  Trial trial_;
};

/// The shapes of the smallest failure, with no option, and with a power of two of keys.
std::optional<Trial> bench_for(const Scope& scope, const Trial& smallest) {
  Trial trial = tamed(smallest);
  trial.layer.spec = {};
  trial.generated = trial.per_head = 0;
  const Lengths& lengths = smallest.sequences[0];
  const auto wanted = std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(lengths.kv_len, 512)));
  const auto keys = static_cast<int64_t>(
      std::min(wanted, std::bit_floor(static_cast<uint64_t>(scope.subject.max_len))));
  trial.sequences = {{std::clamp<int64_t>(lengths.q_len, 1, keys), keys}};
  const bool small = keys * smallest.layer.q_heads * smallest.layer.head_dim <= 1 << 23;
  return small && keys >= 4 ? scope.fit(with_data(trial, Scores::normal, Values::mixed))
                            : std::nullopt;
}

}  // namespace

std::string lower_precision(Subject& subject, const Scope& scope, const Trial& first,
                            const Trial& smallest) {
  const std::optional<Trial> bench = bench_for(scope, smallest);
  // The experiments write their own keys and values, and count on seeing all of them.
  if (!bench || bench->layer.latent || bench->layer.drawn != Drawn()) return "";
  const auto allows = [&](Format Precision::*field, Format format) {
    return std::ranges::none_of(std::array{&smallest, &first}, [&](const Trial* trial) {
      const Case item = make_case(*trial);
      Reading declared = right_reading(*trial, item);
      declared.conventions.precision.*field = format;
      return attempt(subject, item, declared, trial->run, Twin::none).verdict == Verdict::wrong;
    });
  };
  const auto advice = [](const char* finding, const char* name, Format format) {
    return fmt::format("{0} {2} (declare {1}={2} to allow that)", finding, name, to_text(format));
  };
  const Experiments experiments(subject, *bench);
  const double own_roundoff = unit_roundoff(bench->layer.dtype);
  for (const auto& [format, grid] : grids) {
    // tf32 has the bits of f16, but not its narrow range.
    const bool is_tf32 = format == Format::f16 && !experiments.overflows_f16();
    const Format named = is_tf32 ? Format::tf32 : format;
    if (unit_roundoff(grid) >= 8 * own_roundoff && experiments.rounds_products_to(grid) &&
        allows(&Precision::products, named))
      return advice("the inputs of its products have only the bits of", "products", named);
  }
  for (const auto& [format, grid] : {grids[2], grids[1]}) {
    if (experiments.sums_in(grid) && allows(&Precision::accumulator, format))
      return advice("its sums are kept in", "accumulator", format);
  }
  for (const auto& [format, grid] : grids) {
    if (unit_roundoff(grid) > own_roundoff && experiments.rounds_weights_to(grid) &&
        allows(&Precision::weights, format))
      return advice("its weights are rounded to", "weights", format);
  }
  return "";
}

}  // namespace attnlab::conformance
