// Draws many lengths, batches and caches for each variant, and takes those that bring the most new
// pairs of traits for their cost.
#include <algorithm>
#include <queue>

#include "check/suite/factors.h"
#include "check/suite/suite.h"
#include "core/support/integer.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

constexpr double most_draws = 90'000;
/// Each page of a sparse cache may take a huge page of memory.
constexpr int64_t most_far_pages = 160;
/// What any case costs beside its arithmetic, in the budget's units.
constexpr double overhead = 1.5;

class ShapeDraw {
 public:
  explicit ShapeDraw(const Scope& scope) : scope_(scope), factors_(make_factors(scope)) {
    std::erase_if(factors_, [](const Factor& factor) {
      return factor.kind != Factor::Kind::runtime || factor.name == "data";
    });
  }

  std::optional<Trial> on(const Trial& variant) {
    Draft draft{variant};
    for (const Factor& factor : factors_) {
      if (one_in(2)) continue;
      const std::vector<Setter>& values = any_of(factor.classes).values;
      any_of(values)(draft);
    }
    draft.trial.run.contract.attends_twice = false;
    if (draft.requests > 1) draft.requests = std::min(1 + size(draft.requests), draft.requests);
    int64_t& spare_pages = draft.trial.run.cache.spare_pages;
    if (spare_pages > 0) spare_pages = size(spare_pages);
    draft.queries = one_in(6) ? 1 : size(2048);
    draft.keys = draw_keys(draft.queries, variant.layer.spec.window.value_or(0));
    if (!finish(draft, scope_)) return std::nullopt;
    return std::move(draft.trial);
  }

 private:
  bool one_in(int64_t chances) { return random_.below(chances) == 0; }

  template <class T>
  const T& any_of(const std::vector<T>& choices) {
    return choices[random_.below(std::ssize(choices))];
  }

  /// From 1 to about `most`, evenly in the logarithm. Most lie at a power of two or next to it.
  int64_t size(int64_t most) {
    const double exponent = random_.uniform() * std::log2(std::min(most, scope_.subject.max_len));
    if (one_in(5)) return std::llround(std::exp2(exponent));
    const int64_t side = std::min<int64_t>(random_.below(4) - 1, 1);
    return std::max<int64_t>(1, (int64_t{1} << std::lround(exponent)) + side);
  }

  int64_t draw_keys(int64_t queries, int64_t window) {
    if (one_in(8)) return queries;
    if (window > 0 && one_in(6)) return window + random_.below(2) * size(2 * window);
    return size(1 << 16) + random_.below(2) * queries;
  }

  const Scope& scope_;
  std::vector<Factor> factors_;
  Random random_{0};
};

/// Takes the trials that are worth most for their cost, until that adds up to `total`.
std::vector<Trial> take_the_best(std::vector<Trial> trials, const Budget& budget, double total,
                                 TraitCoverage& coverage) {
  std::vector<Traits> traits;
  std::vector<double> costs;
  const auto worth_of = [&](size_t index) {
    return static_cast<double>(coverage.gain(traits[index])) / costs[index];
  };
  // A trial's worth only falls as others are taken, so an old figure for it is an upper limit.
  std::priority_queue<std::pair<double, size_t>> queue;
  for (const Trial& trial : trials) {
    traits.push_back(coverage.of(trial));
    const double cost = budget.cost(trial);
    costs.push_back((cost + overhead) * (cost <= budget.most_for_a_probe ? 2 : 1));
    queue.emplace(worth_of(queue.size()), queue.size());
  }
  std::vector<size_t> taken;
  while (!queue.empty() && total > 0) {
    const auto [earlier, index] = queue.top();
    queue.pop();
    const double worth = worth_of(index);
    if (worth == 0) continue;
    if (worth < 0.7 * earlier) {
      queue.emplace(worth, index);
      continue;
    }
    coverage.add(traits[index]);
    total -= costs[index];
    taken.push_back(index);
  }
  std::ranges::stable_sort(taken, {}, [&](size_t index) { return costs[index]; });
  std::vector<Trial> best;
  for (const size_t index : taken) best.push_back(std::move(trials[index]));
  return best;
}

/// With the one that tables are padded with.
int64_t live_pages(const Trial& trial) {
  const CacheOptions& cache = trial.run.cache;
  const int64_t longest = trial.longest_kv_len();
  int64_t pages = 1;
  for (const Lengths& lengths : trial.sequences)
    pages += ceil_div(cache.kind == CacheKind::paged ? lengths.kv_len : longest, cache.page_size);
  return pages;
}

}  // namespace

std::vector<Trial> design_shapes(const Scope& scope, const Budget& budget,
                                 TraitCoverage& coverage) {
  std::vector<Trial> drawn;
  ShapeDraw draw(scope);
  const int64_t draws = std::llround(std::min(1.5 * budget.all_traits, most_draws));
  for (int64_t index = 0; index < draws && !budget.variants().empty(); ++index) {
    const Trial& source = budget.variants()[index % budget.variants().size()];
    std::optional<Trial> trial = draw.on(on_variant(scope.base(0), source));
    if (trial && budget.cost(*trial) <= budget.most) drawn.push_back(std::move(*trial));
  }
  return take_the_best(std::move(drawn), budget, budget.all_traits, coverage);
}

// Spare pages fill the cache up to there, and the live ones add an eighth to it.
std::vector<Trial> design_offsets(const Scope& scope, const Budget& budget,
                                  std::span<const Trial> shapes) {
  if (scope.is_pinned("page_pad")) return {};
  // NumPy has no bf16, and would need a copy of such a cache. In f32 it is twice as large.
  const auto rank = [](DType dtype) {
    return dtype == DType::f16 ? 0 : dtype == DType::f32 ? 1 : 2;
  };
  const DType dtype = std::ranges::min(scope.subject.dtypes, {}, rank);
  const auto on_plain_cache = [&](Trial trial) {
    CacheOptions& cache = trial.run.cache;
    cache = {.layout = Layout::fused, .page_size = cache.page_size, .filler = cache.filler};
    scope.pin(trial);
    return trial;
  };
  std::vector<Trial> fitting;
  for (const Trial& shape : shapes) {
    if (shape.layer.dtype != dtype) continue;
    Trial trial = on_plain_cache(shape);
    if (live_pages(trial) <= most_far_pages) fitting.push_back(std::move(trial));
  }
  TraitCoverage coverage(scope);
  std::vector<Trial> far = take_the_best(fitting, budget, budget.all_traits / 30, coverage);
  Trial plain = scope.base(0);
  set_dtype(plain.layer, dtype);
  for (const int64_t queries : {40, 1}) {
    plain.sequences = {{queries, 48}};
    far.insert(far.begin(), on_plain_cache(plain));
  }
  for (Trial& trial : far) {
    CacheOptions& cache = trial.run.cache;
    cache.spare_pages = 8 * live_pages(trial);
    cache.page_pad =
        64 * ceil_div(int64_t{1} << (scope.thorough() ? 32 : 31), 64 * cache.spare_pages);
  }
  return far;
}

}  // namespace attnlab::conformance
