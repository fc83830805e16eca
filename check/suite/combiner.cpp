// A greedy covering design. For each combination that has not met yet, the costliest first, it
// builds the plainest trial in which it is active. Then it changes the other factors, one at a
// time, to whichever class meets the most new ones, within the cost and if it can on a variant that
// exists.
#include "check/suite/combiner.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "check/suite/coverage.h"
#include "check/suite/factors.h"
#include "core/support/random.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

/// Options hide each other's faults when many are on at once.
constexpr int most_options = 5;

/// One factor's setting: a class, numbered through all the factors, and one of its values.
struct Pick {
  int value_class = 0;
  int value = 0;

  bool operator==(const Pick&) const = default;
};

using Picks = std::vector<Pick>;

struct Candidate {
  Picks picks;
  Trial trial;
  double cost = 0;
  std::vector<Presence> presence;  ///< of each factor's class
  Combination active;
};

class Combiner {
 public:
  Combiner(const Scope& scope, Budget& budget)
      : scope_(scope), budget_(budget), factors_(make_factors(scope)) {
    for (size_t factor = 0; factor < factors_.size(); ++factor) {
      plain_.push_back({static_cast<int>(classes_.size())});
      for (const ValueClass& each : factors_[factor].classes) {
        classes_.push_back(&each);
        factor_of_.push_back(static_cast<int>(factor));
        turns_.emplace_back(each.values.size());
      }
    }
    for (int each = 0; each < std::ssize(classes_); ++each) {
      const std::optional<Candidate> alone = plainest({each});
      log_costs_.push_back(alone ? std::log(alone->cost) : 0);
    }
  }

  Combined run() && {
    adopt_plain_variants();
    cover(scope_.quick() ? 1 : 2);
    if (!scope_.quick()) use_every_value();
    if (scope_.thorough()) cover(3);
    if (scope_.level == Level::standard) use_spare_variants();
    std::ranges::stable_sort(chosen_, {}, &Candidate::cost);
    for (Candidate& each : chosen_) result_.trials.push_back(std::move(each.trial));
    return std::move(result_);
  }

 private:
  bool is_compiled(size_t factor) const { return factors_[factor].kind != Factor::Kind::runtime; }

  /// A class's values, the least used first.
  std::vector<Pick> turns_of(int value_class) const {
    std::vector<Pick> picks;
    const std::vector<int>& turns = turns_[value_class];
    for (int value = 0; value < std::ssize(turns); ++value) picks.push_back({value_class, value});
    std::ranges::stable_sort(picks, {}, [&](const Pick& pick) { return turns[pick.value]; });
    return picks;
  }

  std::optional<Candidate> build(const Picks& picks) const {
    Draft draft{scope_.base(0)};
    int options = 0;
    for (size_t factor = 0; factor < picks.size(); ++factor) {
      classes_[picks[factor].value_class]->values[picks[factor].value](draft);
      options +=
          factors_[factor].kind == Factor::Kind::option && picks[factor] != plain_[factor] ? 1 : 0;
    }
    if (options > most_options || !finish(draft, scope_)) return std::nullopt;

    Candidate candidate{.picks = picks, .cost = budget_.cost(draft.trial)};
    // A query that sees one key gives its value whatever else is wrong.
    const bool trivial = draft.trial.most_visible_keys() < 2;
    for (size_t factor = 0; factor < picks.size(); ++factor) {
      const int index = picks[factor].value_class - plain_[factor].value_class;
      Presence presence =
          factors_[factor].presence ? factors_[factor].presence(draft, index) : Presence::active;
      if (trivial) presence = std::min(presence, Presence::idle);
      if (presence == Presence::active) candidate.active.push_back(picks[factor].value_class);
      candidate.presence.push_back(presence);
    }
    candidate.trial = std::move(draft.trial);
    return candidate;
  }

  std::optional<Candidate> build_with(Picks picks, Pick pick) const {
    picks[factor_of_[pick.value_class]] = pick;
    return build(picks);
  }

  bool is_wanted(const Combination& wanted, size_t factor) const {
    return std::ranges::any_of(
        wanted, [&](int each) { return factor_of_[each] == static_cast<int>(factor); });
  }

  /// How well a candidate has the wanted classes: 0 if one is absent, and 1 more for each active.
  int merit(const std::optional<Candidate>& candidate, const Combination& wanted) const {
    if (!candidate) return 0;
    int total = 1;
    for (const int each : wanted) {
      const Presence presence = candidate->presence[factor_of_[each]];
      if (presence == Presence::absent) return 0;
      total += presence == Presence::active ? 1 : 0;
    }
    return total;
  }

  /// Changes the factors that others depend on, each time in the cheapest way that helps, until the
  /// wanted classes are as active as they get.
  std::optional<Candidate> activate(Picks picks, const Combination& wanted,
                                    bool keep_variant) const {
    std::optional<Candidate> best = build(picks);
    const int full = 1 + static_cast<int>(wanted.size());
    for (int before = -1; merit(best, wanted) > before && merit(best, wanted) < full;) {
      before = merit(best, wanted);
      for (int each = 0; each < std::ssize(classes_); ++each) {
        const int factor = factor_of_[each];
        const bool fixed = is_wanted(wanted, factor) || (keep_variant && is_compiled(factor));
        if (!factors_[factor].enables || fixed) continue;
        const Pick largest{each, static_cast<int>(turns_[each].size()) - 1};
        for (const Pick pick : {turns_of(each)[0], largest}) {
          std::optional<Candidate> other = build_with(picks, pick);
          const int gained = merit(other, wanted) - merit(best, wanted);
          const bool is_cheaper = gained == 0 && merit(other, wanted) > before && other && best &&
                                  other->cost < best->cost;
          if (gained > 0 || is_cheaper) best = std::move(other);
        }
      }
      if (best) picks = best->picks;
    }
    return merit(best, wanted) > 0 ? best : std::nullopt;
  }

  /// While the candidate is costly: other values of the wanted classes, then fewer heads and a
  /// smaller dim.
  void cheapen(Candidate& best, const Combination& wanted) const {
    for (const bool own : {true, false}) {
      for (int each = 0; each < std::ssize(classes_); ++each) {
        const int factor = factor_of_[each];
        const bool is_shape =
            factors_[factor].kind == Factor::Kind::shape && !is_wanted(wanted, factor);
        if (own ? best.picks[factor].value_class != each : !is_shape) continue;
        for (const Pick pick : turns_of(each)) {
          if (best.cost <= budget_.most / 3) return;
          std::optional<Candidate> other = build_with(best.picks, pick);
          if (merit(other, wanted) >= merit(best, wanted) && other.value().cost < best.cost)
            best = std::move(other.value());
        }
      }
    }
  }

  /// The classes on an otherwise plain trial. Absent if they exclude each other.
  std::optional<Candidate> plainest(const Combination& wanted) const {
    std::optional<Candidate> best;
    const int full = 1 + static_cast<int>(wanted.size());
    for (size_t turn = 0; turn < 3 && merit(best, wanted) < full; ++turn) {
      Picks picks = plain_;
      for (const int each : wanted) {
        const std::vector<Pick> turns = turns_of(each);
        picks[factor_of_[each]] = turns[turn % turns.size()];
      }
      std::optional<Candidate> other = activate(picks, wanted, false);
      if (merit(other, wanted) > merit(best, wanted)) best = std::move(other);
    }
    // Some data needs another dtype than the first.
    for (int each = 1; !best && !is_wanted(wanted, 0) && factor_of_[each] == 0; ++each) {
      Combination with_dtype = wanted;
      with_dtype.insert(with_dtype.begin(), each);
      best = plainest(with_dtype);
    }
    if (best) cheapen(*best, wanted);
    return best;
  }

  /// New combinations among what compilers specialise on count for more, since variants are scarce.
  int gain(const Combination& classes) const {
    Combination compiled = classes;
    std::erase_if(compiled, [&](int each) { return !is_compiled(factor_of_[each]); });
    return coverage_.count_new(classes) + 4 * coverage_.count_new(compiled);
  }

  /// Tries a factor's classes, the most promising first, and takes the first that gains.
  void improve(Candidate& best, size_t factor, const Combination& wanted, double limit) {
    Combination others = best.active;
    std::erase(others, best.picks[factor].value_class);
    std::vector<std::pair<int, int>> promises;
    for (int index = 0; index < std::ssize(factors_[factor].classes); ++index) {
      const int each = plain_[factor].value_class + index;
      promises.emplace_back(coverage_.count_new_with(others, each), each);
    }
    random_.shuffle<std::pair<int, int>>(promises);
    std::ranges::stable_sort(promises, std::greater{}, &std::pair<int, int>::first);
    const int to_beat = gain(best.active);
    for (const auto& [promise, each] : promises) {
      const std::vector<Pick> turns = turns_of(each);
      for (const Pick pick : std::span(turns).first(std::min<size_t>(turns.size(), 2))) {
        if (pick == best.picks[factor] && best.presence[factor] == Presence::active) return;
        std::optional<Candidate> other = build_with(best.picks, pick);
        if (!other || other->cost > limit || merit(other, wanted) < merit(best, wanted)) continue;
        // A change that gains nothing still adds variety, if it is cheap and switches no option.
        const bool switches_option = factors_[factor].kind == Factor::Kind::option;
        if (gain(other->active) <
            to_beat + (other->cost > budget_.usual || switches_option ? 1 : 0))
          continue;
        best = std::move(*other);
        return;
      }
    }
  }

  void enrich(Candidate& best, const Combination& wanted, bool keep_variant, double limit) {
    std::vector<size_t> order(factors_.size());
    std::iota(order.begin(), order.end(), 0);
    random_.shuffle<size_t>(order);
    // The variant gets the first claim on the cost.
    std::ranges::stable_partition(order, [&](size_t factor) { return is_compiled(factor); });
    for (const size_t factor : order) {
      if (!is_wanted(wanted, factor) && !(keep_variant && is_compiled(factor)))
        improve(best, factor, wanted, limit);
    }
  }

  /// The plain candidate's lengths on the variant that gains most, if any does as well within
  /// `limit`.
  std::optional<Candidate> on_known_variant(const Candidate& plain, const Combination& wanted,
                                            double limit) {
    std::vector<Picks> fitting;
    for (const Picks& variant : variants_) {
      const auto has = [&](int each) {
        return !is_compiled(factor_of_[each]) || variant[factor_of_[each]].value_class == each;
      };
      if (!std::ranges::all_of(wanted, has)) continue;
      Picks& picks = fitting.emplace_back(plain.picks);
      for (size_t factor = 0; factor < picks.size(); ++factor) {
        if (is_compiled(factor)) picks[factor] = variant[factor];
      }
    }
    random_.shuffle<Picks>(fitting);
    std::optional<Candidate> best;
    for (const bool may_adapt : {false, true}) {
      for (const Picks& picks : fitting) {
        std::optional<Candidate> other = may_adapt ? activate(picks, wanted, true) : build(picks);
        if (merit(other, wanted) < merit(plain, wanted) || other.value().cost > limit) continue;
        if (!best || gain(other.value().active) > gain(best->active)) best = std::move(other);
        if (may_adapt) break;
      }
      if (best) break;
    }
    return best;
  }

  /// How many times its plain cost a trial may take on a known variant, to save a new one. The more
  /// factors there are to specialise on, the scarcer variants are.
  double thrift() const {
    const auto compiled = std::ranges::count_if(
        factors_, [](const Factor& factor) { return factor.kind != Factor::Kind::runtime; });
    return compiled > 10 ? 6 : 1;
  }

  double limit_for(const Candidate& plain) const {
    return std::max({budget_.usual, 1.05 * plain.cost, std::min(budget_.most, 1.5 * plain.cost)});
  }

  void choose(Candidate candidate, const Combination& wanted) {
    for (const auto& [each, value] : candidate.picks) ++turns_[each][value];
    for (const int each : candidate.active)
      used_.emplace(each, candidate.picks[factor_of_[each]].value);
    coverage_.add(candidate.active);
    coverage_.add(wanted);
    chosen_.push_back(std::move(candidate));
  }

  /// Those of the other groups that differ from a plain trial in one option or window, and its
  /// dtype.
  void adopt_plain_variants() {
    for (int each = 0; each < std::ssize(classes_); ++each) {
      const Factor& factor = factors_[factor_of_[each]];
      if (factor.kind == Factor::Kind::runtime ||
          (factor.kind == Factor::Kind::shape && !factor.enables))
        continue;
      for (const Pick pick : turns_of(each)) {
        for (int dtype = 0; factor_of_[dtype] == 0; ++dtype) {
          Picks picks = plain_;
          picks[0] = {dtype};
          const std::optional<Candidate> plain = build_with(picks, pick);
          if (plain && budget_.has(plain->trial) &&
              std::ranges::count(variants_, plain->picks) == 0)
            variants_.push_back(plain->picks);
        }
      }
    }
  }

  Candidate with_some_options(Candidate candidate, const Combination& wanted) {
    std::vector<size_t> order(factors_.size());
    std::iota(order.begin(), order.end(), 0);
    random_.shuffle<size_t>(order);
    const double limit = limit_for(candidate);
    for (const size_t factor : order) {
      if (is_wanted(wanted, factor) || random_.uniform() >= factors_[factor].share) continue;
      std::optional<Candidate> other =
          build_with(candidate.picks, turns_of(plain_[factor].value_class + 1)[0]);
      if (other && other->cost <= limit && merit(other, wanted) >= merit(candidate, wanted))
        candidate = std::move(*other);
    }
    return candidate;
  }

  /// Pairs of classes leave most pairs of values untried. The variants that are left go to the
  /// values of each shape that have had the fewest turns.
  void use_spare_variants() {
    for (int attempt = 0; attempt < 100 && budget_.has_room(); ++attempt) {
      Picks picks = plain_;
      for (size_t factor = 0; factor < picks.size(); ++factor) {
        if (factors_[factor].kind != Factor::Kind::shape) continue;
        std::vector<Pick> values;
        for (int each = plain_[factor].value_class;
             each < std::ssize(classes_) && factor_of_[each] == static_cast<int>(factor); ++each)
          std::ranges::copy(turns_of(each), std::back_inserter(values));
        random_.shuffle<Pick>(values);
        picks[factor] = std::ranges::min(
            values, {}, [&](const Pick& pick) { return variants_with(factor, pick); });
        // Long rows need variants with no window.
        if (factors_[factor].enables && (attempt % 4 == 0)) picks[factor] = plain_[factor];
      }
      const std::optional<Candidate> plain = build(picks);
      if (!plain || plain->cost > 4 * budget_.usual) continue;
      Candidate candidate = with_some_options(*plain, {});
      budget_.admit(candidate.trial);
      variants_.push_back(candidate.picks);
      choose(std::move(candidate), {});
    }
  }

  int64_t variants_with(size_t factor, const Pick& pick) const {
    return std::ranges::count(variants_, pick,
                              [&](const Picks& variant) { return variant[factor]; });
  }

  /// Variants are scarce, so this takes the best of several tries.
  bool choose_new_variant(const Candidate& plain, const Combination& wanted) {
    if (!budget_.has_room() && !budget_.has(plain.trial)) return false;
    Candidate candidate = plain;
    for (int attempt = 0; attempt < (scope_.thorough() ? 1 : 3) && budget_.has_room(); ++attempt) {
      Candidate other = with_some_options(plain, wanted);
      for (int pass = 0; pass < 2; ++pass) enrich(other, wanted, false, limit_for(plain));
      if (gain(other.active) > gain(candidate.active)) candidate = std::move(other);
    }
    budget_.admit(candidate.trial);
    variants_.push_back(candidate.picks);
    choose(std::move(candidate), wanted);
    return true;
  }

  /// False if the combination is left out.
  bool meet(const Combination& wanted) {
    const std::optional<Candidate> plain = plainest(wanted);
    if (!plain) return false;
    std::vector<std::string> names;
    for (const int each : wanted) names.push_back(classes_[each]->name);
    if (plain->cost > budget_.most_for_a_combination) {
      result_.too_costly.push_back(join(names, " with "));
      return false;
    }
    // Trials that cost little on their own can afford a costlier variant, which saves a new one.
    const double with_room = std::max(
        {3 * budget_.usual, limit_for(*plain), std::min(budget_.most, thrift() * plain->cost)});
    const double limit = budget_.has_room() ? with_room : std::max(with_room, budget_.most);
    std::optional<Candidate> known = on_known_variant(*plain, wanted, limit);
    if (known) {
      enrich(*known, wanted, true, std::max(1.1 * known->cost, limit_for(*plain)));
      choose(std::move(*known), wanted);
    } else if (!choose_new_variant(*plain, wanted)) {
      result_.past_the_variants.push_back(join(names, " with "));
      return false;
    }
    return true;
  }

  void cover(int size) {
    coverage_ = Coverage(static_cast<int>(classes_.size()), size);
    for (const Candidate& each : chosen_) coverage_.add(each.active);
    std::vector<std::pair<double, Combination>> order;
    for (Combination& each : all_combinations(factor_of_, size)) {
      double log_cost = 0;
      for (const int value_class : each) log_cost += log_costs_[value_class];
      order.emplace_back(-log_cost, std::move(each));
    }
    std::ranges::sort(order);
    for (const auto& [rank, wanted] : order) {
      const auto is_within = [&wanted = wanted](const Combination& smaller) {
        return std::ranges::includes(wanted, smaller);
      };
      if (coverage_.has(wanted) || std::ranges::any_of(left_out_, is_within)) continue;
      if (!meet(wanted) && size < 3) left_out_.push_back(wanted);
    }
  }

  /// A value that no pair has used gets a trial of its own.
  void use_every_value() {
    for (int each = 0; each < std::ssize(classes_); ++each) {
      for (int value = 0; value < std::ssize(turns_[each]); ++value) {
        if (used_.contains({each, value})) continue;
        const int factor = factor_of_[each];
        Picks picks = plain_;
        picks[factor] = {each, value};
        std::optional<Candidate> plain = activate(picks, {each}, false);
        if (!plain || plain->cost > budget_.most) continue;
        if (is_compiled(factor)) {
          choose_new_variant(*plain, {each});
        } else if (auto known = on_known_variant(*plain, {each}, limit_for(*plain))) {
          enrich(*known, {each}, true, limit_for(*plain));
          choose(std::move(*known), {each});
        }
      }
    }
  }

  const Scope& scope_;
  Budget& budget_;
  std::vector<Factor> factors_;  ///< the first is the dtype
  Picks plain_;
  // By class.
  std::vector<const ValueClass*> classes_;
  std::vector<int> factor_of_;
  std::vector<std::vector<int>> turns_;  ///< how often each value was picked
  std::vector<double> log_costs_;

  std::set<std::pair<int, int>> used_;  ///< the classes and values that were active
  Random random_{0};
  Coverage coverage_{0, 1};
  std::vector<Combination> left_out_;
  std::vector<Picks> variants_;
  std::vector<Candidate> chosen_;
  Combined result_;
};

}  // namespace

Combined combine(const Scope& scope, Budget& budget) { return Combiner(scope, budget).run(); }

}  // namespace attnlab::conformance
