// A greedy covering design. For each combination that has not met yet, the costliest first, it
// builds the plainest trial in which it is active. Then it changes the other factors, one at a
// time, to whichever class meets the most new ones, within the cost and if it can on a variant that
// exists. A new variant gets the values that no other has, and those that bring the most new
// traits.
#include "check/suite/combiner.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "check/suite/candidates.h"
#include "check/suite/traits.h"
#include "core/support/random.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

class Combiner {
 public:
  Combiner(const Scope& scope, Budget& budget)
      : scope_(scope), budget_(budget), table_(scope, budget) {
    for (int each = 0; each < table_.classes(); ++each) {
      const std::optional<Candidate> alone = table_.plainest({each});
      log_costs_.push_back(alone ? std::log(alone->cost) : 0);
    }
  }

  Combined run() && {
    adopt_variants();
    cover(scope_.quick() ? 1 : 2);
    if (!scope_.quick()) use_every_value();
    if (scope_.thorough()) cover(3);
    if (scope_.level == Level::standard) use_spare_variants();
    std::ranges::stable_sort(chosen_, {}, &Candidate::cost);
    for (Candidate& each : chosen_) result_.trials.push_back(std::move(each.trial));
    return std::move(result_);
  }

 private:
  /// New combinations among what compilers specialise on count for more, since variants are scarce.
  int gain(const Combination& classes) const {
    Combination compiled = classes;
    std::erase_if(compiled, [&](int each) { return !table_.is_compiled(table_.factor_of(each)); });
    return coverage_.count_new(classes) + 4 * coverage_.count_new(compiled);
  }

  double worth(const Candidate& candidate) const {
    return gain(candidate.active) / (candidate.cost + 3 * budget_.usual);
  }

  /// Tries a factor's classes, the most promising first, and takes the first that gains.
  void improve(Candidate& best, size_t factor, const Combination& wanted, double limit) {
    Combination others = best.active;
    std::erase(others, best.picks[factor].value_class);
    std::vector<std::pair<int, int>> promises;
    for (int index = 0; index < std::ssize(factors_[factor].classes); ++index) {
      const int each = table_.plain()[factor].value_class + index;
      promises.emplace_back(coverage_.count_new_with(others, each), each);
    }
    random_.shuffle<std::pair<int, int>>(promises);
    std::ranges::stable_sort(promises, std::greater{}, &std::pair<int, int>::first);
    const int to_beat = gain(best.active);
    for (const auto& [promise, each] : promises) {
      const std::vector<Pick> turns = table_.turns_of(each);
      for (const Pick pick : std::span(turns).first(std::min<size_t>(turns.size(), 2))) {
        if (pick == best.picks[factor] && best.presence[factor] == Presence::active) return;
        std::optional<Candidate> other = table_.build_with(best.picks, pick);
        if (!other || other->cost > limit ||
            table_.merit(other, wanted) < table_.merit(best, wanted))
          continue;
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
    std::ranges::stable_partition(order, [&](size_t factor) { return table_.is_compiled(factor); });
    for (const size_t factor : order) {
      // A kind of data is a further run, which a costly trial can do without.
      if (factors_[factor].name == "data" && limit > budget_.most / 3) continue;
      if (!table_.is_wanted(wanted, factor) && !(keep_variant && table_.is_compiled(factor)))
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
        return !table_.is_compiled(table_.factor_of(each)) ||
               variant[table_.factor_of(each)].value_class == each;
      };
      if (!std::ranges::all_of(wanted, has)) continue;
      Picks& picks = fitting.emplace_back(plain.picks);
      for (size_t factor = 0; factor < picks.size(); ++factor) {
        if (table_.is_compiled(factor)) picks[factor] = variant[factor];
      }
    }
    random_.shuffle<Picks>(fitting);
    std::optional<Candidate> best;
    for (const bool may_adapt : {false, true}) {
      for (const Picks& picks : fitting) {
        std::optional<Candidate> other =
            may_adapt ? table_.activate(picks, wanted, true) : table_.build(picks);
        if (table_.merit(other, wanted) < table_.merit(plain, wanted) || other.value().cost > limit)
          continue;
        if (!best || worth(other.value()) > worth(*best)) best = std::move(other);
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
    return std::max(
        {budget_.usual, 1.05 * plain.cost, std::min(budget_.most / 3, 1.5 * plain.cost)});
  }

  void choose(Candidate candidate, const Combination& wanted) {
    table_.count_turn(candidate.picks);
    for (const int each : candidate.active)
      used_.emplace(each, candidate.picks[table_.factor_of(each)].value);
    coverage_.add(candidate.active);
    coverage_.add(wanted);
    chosen_.push_back(std::move(candidate));
  }

  /// Those of the other groups, as far as the factors can express them.
  void adopt_variants() {
    for (const Trial& variant : std::vector(budget_.variants())) {
      if (const std::optional<Candidate> known = table_.find(variant))
        add_variant(known->picks, known->trial);
    }
  }

  /// Its values that no variant has yet, and then its worth in traits.
  std::pair<int, int64_t> novelty(const Candidate& candidate) {
    std::pair<int, int64_t> total;
    for (size_t factor = 0; factor < factors_.size(); ++factor) {
      const Pick& pick = candidate.picks[factor];
      total.first += table_.is_compiled(factor) && table_.turns(pick) == 0 ? 1 : 0;
    }
    for (const Traits& each : traits_.within_reach(candidate.trial, budget_))
      total.second += traits_.gain(each);
    return total;
  }

  /// Takes for each part of the variant the value that brings the most new traits, of those that
  /// lose no combination of classes.
  void vary(Candidate& best, const Combination& wanted, double limit, int kept_factor) {
    std::pair to_beat{gain(best.active), novelty(best)};
    std::vector<Pick> picks;
    for (int each = 0; each < table_.classes(); ++each) {
      const int factor = table_.factor_of(each);
      const bool is_open =
          !table_.is_wanted(wanted, factor) || best.picks[factor].value_class == each;
      if (table_.is_compiled(factor) && is_open && factor != kept_factor)
        std::ranges::copy(table_.turns_of(each), std::back_inserter(picks));
    }
    random_.shuffle<Pick>(picks);
    for (const Pick pick : picks) {
      std::optional<Candidate> other = table_.build_with(best.picks, pick);
      if (!other || other->cost > limit || table_.merit(other, wanted) < table_.merit(best, wanted))
        continue;
      if (gain(other->active) < to_beat.first) continue;
      const std::pair gains{gain(other->active), novelty(*other)};
      if (gains > to_beat) to_beat = gains, best = std::move(*other);
    }
  }

  void add_variant(const Picks& picks, const Trial& trial) {
    budget_.admit(trial);
    variants_.push_back(picks);
    for (const Traits& each : traits_.within_reach(trial, budget_)) traits_.add(each);
  }

  /// Variants are scarce, so each gets some care.
  bool choose_new_variant(const Candidate& plain, const Combination& wanted, int kept_factor = -1) {
    if (!budget_.has_room() && !budget_.has(plain.trial)) return false;
    Candidate candidate = plain;
    for (int pass = 0; pass < (scope_.thorough() ? 1 : 2) && budget_.has_room(); ++pass) {
      enrich(candidate, wanted, kept_factor >= 0, limit_for(plain));
      vary(candidate, wanted, limit_for(plain), kept_factor);
    }
    add_variant(candidate.picks, candidate.trial);
    choose(std::move(candidate), wanted);
    return true;
  }

  /// The variants that are left go to traits alone.
  void use_spare_variants() {
    std::optional<Candidate> plain = table_.build(table_.plain());
    for (size_t known = 0; plain && budget_.has_room() && known < budget_.variants().size();) {
      known = budget_.variants().size();
      Candidate candidate = *plain;
      for (int pass = 0; pass < 3; ++pass) vary(candidate, {}, 4 * budget_.usual, -1);
      add_variant(candidate.picks, candidate.trial);
    }
  }

  /// False if the combination is left out.
  bool meet(const Combination& wanted) {
    const std::optional<Candidate> plain = table_.plainest(wanted);
    if (!plain) return false;
    std::vector<std::string> names;
    for (const int each : wanted) names.push_back(table_.name_of(each));
    if (plain->cost > budget_.most_for_a_combination) {
      result_.left_out.push_back(join(names, " with "));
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
      result_.left_out.push_back(join(names, " with ") + ", for want of a variant");
      return false;
    }
    return true;
  }

  void cover(int size) {
    coverage_ = Coverage(table_.classes(), size);
    for (const Candidate& each : chosen_) coverage_.add(each.active);
    std::vector<std::pair<double, Combination>> order;
    for (Combination& each : all_combinations(table_.factor_of_each_class(), size)) {
      double log_cost = 0;
      for (const int value_class : each) log_cost += log_costs_[value_class];
      order.emplace_back(-log_cost, std::move(each));
    }
    std::ranges::sort(order);
    for (const auto& [rank, wanted] : order) {
      const auto is_within = [&wanted = wanted](const Combination& smaller) {
        return std::ranges::includes(wanted, smaller);
      };
      if (coverage_.has(wanted) || std::ranges::any_of(unmet_, is_within)) continue;
      if (!meet(wanted) && size < 3) unmet_.push_back(wanted);
    }
  }

  /// A value that no pair has used gets a trial of its own.
  void use_every_value() {
    for (int each = 0; each < table_.classes(); ++each) {
      for (int value = 0; value < table_.values_in(each); ++value) {
        if (used_.contains({each, value})) continue;
        const int factor = table_.factor_of(each);
        Picks picks = table_.plain();
        picks[factor] = {each, value};
        std::optional<Candidate> plain = table_.activate(picks, {each}, false);
        if (!plain || plain->cost > budget_.most) continue;
        if (table_.is_compiled(factor)) {
          choose_new_variant(*plain, {each}, factor);
        } else if (auto known = on_known_variant(*plain, {each}, limit_for(*plain))) {
          enrich(*known, {each}, true, limit_for(*plain));
          choose(std::move(*known), {each});
        }
      }
    }
  }

  const Scope& scope_;
  Budget& budget_;
  CandidateTable table_;
  const std::vector<Factor>& factors_ = table_.factors();
  std::vector<double> log_costs_;  ///< by class

  std::set<std::pair<int, int>> used_;  ///< the classes and values that were active
  Random random_{0};
  Coverage coverage_{0, 1};
  TraitCoverage traits_{scope_};  ///< within the reach of the variants
  std::vector<Combination> unmet_;
  std::vector<Picks> variants_;
  std::vector<Candidate> chosen_;
  Combined result_;
};

}  // namespace

Combined combine(const Scope& scope, Budget& budget) { return Combiner(scope, budget).run(); }

}  // namespace attnlab::conformance
