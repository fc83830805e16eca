#include "check/fuzzer.h"

#include <algorithm>

#include "check/suite/budget.h"
#include "core/support/random.h"

namespace attnlab::conformance {
namespace {

constexpr size_t draws_for_a_lead = 12, most_leads = 2000;
/// Steps that each reach new code may lead far, but not to problems that take minutes.
constexpr double most_milliseconds = 300;

int64_t nudged(int64_t size, Random& random) {
  const std::array sizes{size + 1, size - 1, 2 * size, 2 * size + 1, 4 * size, size / 2};
  return std::max<int64_t>(1, sizes.at(random.below(std::ssize(sizes))));
}

}  // namespace

std::optional<Trial> Fuzzer::draw(int64_t number) {
  std::optional<Trial> trial;
  if (!leads_.empty() && number % 4 != 0) {
    trial = near(std::move(leads_.front()), number);
    leads_.pop_front();
  }
  // The suite's own random problems have the indices from 0 up.
  if (!trial) trial = random_trial(scope_, -number);
  if (trial) trial->slopes = number % 2 == 0 ? Slopes::steep : Slopes::usual;
  return trial;
}

std::optional<Trial> Fuzzer::near(Trial trial, int64_t number) const {
  Random random{scope_.seed, number};
  std::optional<Trial> fresh = random_trial(scope_, -number, &trial);
  if (!fresh || random.below(3) == 0) return fresh;
  trial = with_data(std::move(trial), fresh->scores, fresh->values);
  trial.seed = fresh->seed;
  const int64_t change = random.below(scope_.subject.batches ? 4 : 3);
  if (change == 3) {
    const std::vector<Lengths> again = trial.sequences;
    trial.sequences.insert(trial.sequences.end(), again.begin(), again.end());
  } else {
    Lengths& lengths = trial.sequences[random.below(std::ssize(trial.sequences))];
    const int64_t queries = change == 0 ? nudged(lengths.q_len, random) : lengths.q_len;
    const int64_t keys = change == 0 ? lengths.kv_len : nudged(lengths.kv_len, random);
    lengths = {queries, std::max(queries, keys)};
  }
  const bool is_within = trial.longest_kv_len() <= scope_.subject.max_len &&
                         milliseconds_for(trial, scope_.subject.paged) <= most_milliseconds;
  return is_within ? scope_.fit(std::move(trial)) : fresh;
}

void Fuzzer::learn(const Trial& trial, std::uint64_t reached) {
  if (reached <= std::exchange(reached_, reached)) return;
  leads_.insert(leads_.begin(), draws_for_a_lead, trial);
  if (leads_.size() > most_leads) leads_.resize(most_leads);
}

}  // namespace attnlab::conformance
