#include <algorithm>

#include "check/suite/suite.h"
#include "core/attention/visible_keys.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

class Ladder {
 public:
  Ladder(Trial variant, const Scope& scope, const Budget& budget)
      : trial_(std::move(variant)),
        budget_(budget),
        longest_(scope.subject.max_len),
        reach_(longest_reach(trial_.layer.spec).value_or(0)),
        random_{trial_.layer.q_heads, trial_.layer.head_dim, reach_,
                static_cast<int64_t>(trial_.features())} {}

  std::vector<Lengths> rungs() && {
    const double usual = 0.6 * budget_.usual;
    add(1, 9 + random_.below(60));
    add(2 + random_.below(18), past_the_window(20, 20 + random_.below(100), usual));

    add(2 + random_.below(3), 5 + random_.below(12));

    // Chunks after cached keys, and a whole prompt.
    int64_t queries = 16;
    while (queries < 256 && cost(2 * queries, 4 * queries) <= usual) queries *= 2;
    const int64_t keys = past_the_window(queries, 2 * queries, 2 * usual);
    const int64_t turn = random_.below(3);
    for (int64_t step = 0; step < 3; ++step)
      add(queries - 1 + step, keys - 1 + (2 * step + turn) % 3);
    const int64_t prompt = queries * (2 + random_.below(2)) / 2 + 1 + random_.below(queries / 2);
    add(prompt, prompt);

    // A few queries on long rows. Even heavy shapes get past their first splits and their window.
    int64_t long_row = 64;
    while (long_row < 16'384 &&
           cost(3, 2 * long_row) <= (long_row < std::max<int64_t>(512, reach_) ? 6 : 1) * usual)
      long_row *= 2;
    add(2 + random_.below(3), long_row + 1 + random_.below(2) * (1 + random_.below(long_row / 2)));
    add(1 + random_.below(3), long_row - random_.below(2));
    if (const int64_t more = 4 * queries + 1; cost(more, more + 64) <= 5 * usual)
      add(more, more + 64);
    return std::move(rungs_);
  }

 private:
  double cost(int64_t queries, int64_t keys) {
    trial_.sequences = {{queries, keys}};
    return keys > longest_ ? INFINITY : budget_.cost(trial_);
  }

  /// A multiple of `keys` beyond the window, if that is within the limit.
  int64_t past_the_window(int64_t queries, int64_t keys, double limit) {
    const int64_t past = (reach_ / keys + 1) * keys + (reach_ % keys > keys / 2 ? keys : 0);
    return cost(queries, past) <= limit ? past : keys;
  }

  void add(int64_t queries, int64_t keys) {
    keys = std::min(keys, longest_);
    if (cost(std::min(queries, keys), keys) <= 4 * budget_.usual)
      rungs_.push_back({std::min(queries, keys), keys});
  }

  Trial trial_;
  const Budget& budget_;
  int64_t longest_, reach_;
  Random random_;
  std::vector<Lengths> rungs_;
};

}  // namespace

std::vector<Lengths> ladder_for(Trial variant, const Scope& scope, const Budget& budget) {
  return Ladder(std::move(variant), scope, budget).rungs();
}

}  // namespace attnlab::conformance
