#include "check/suite/candidates.h"

#include <algorithm>

namespace attnlab::conformance {
namespace {

/// Options hide each other's faults when many are on at once.
constexpr int most_options = 5;

}  // namespace

CandidateTable::CandidateTable(const Scope& scope, const Budget& budget)
    : scope_(scope), budget_(budget), factors_(make_factors(scope)) {
  for (size_t factor = 0; factor < factors_.size(); ++factor) {
    plain_.push_back({classes()});
    for (const ValueClass& each : factors_[factor].classes) {
      classes_.push_back(&each);
      factor_of_.push_back(static_cast<int>(factor));
      turns_.emplace_back(each.values.size());
    }
  }
}

void CandidateTable::count_turn(const Picks& picks) {
  for (const auto& [each, value] : picks) ++turns_[each][value];
}

std::vector<Pick> CandidateTable::turns_of(int value_class) const {
  std::vector<Pick> picks;
  const std::vector<int>& turns = turns_[value_class];
  for (int value = 0; value < std::ssize(turns); ++value) picks.push_back({value_class, value});
  std::ranges::stable_sort(picks, {}, [&](const Pick& pick) { return turns[pick.value]; });
  return picks;
}

std::optional<Candidate> CandidateTable::build(const Picks& picks) const {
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

std::optional<Candidate> CandidateTable::build_with(Picks picks, Pick pick) const {
  picks[factor_of_[pick.value_class]] = pick;
  return build(picks);
}

std::optional<Candidate> CandidateTable::find(const Trial& variant) const {
  const std::string name = describe_variant(variant);
  Picks picks = plain_;
  // The last value that would change nothing is the one that it has.
  for (int each = 0; each < classes(); ++each) {
    for (int value = 0; value < values_in(each) && is_compiled(factor_of_[each]); ++value) {
      Draft draft{variant};
      classes_[each]->values[value](draft);
      if (describe_variant(draft.trial) == name) picks[factor_of_[each]] = {each, value};
    }
  }
  std::optional<Candidate> found = build(picks);
  return found && describe_variant(found->trial) == name ? found : std::nullopt;
}

bool CandidateTable::is_wanted(const Combination& wanted, size_t factor) const {
  return std::ranges::any_of(
      wanted, [&](int each) { return factor_of_[each] == static_cast<int>(factor); });
}

int CandidateTable::merit(const std::optional<Candidate>& candidate,
                          const Combination& wanted) const {
  if (!candidate) return 0;
  int total = 1;
  for (const int each : wanted) {
    const Presence presence = candidate->presence[factor_of_[each]];
    if (presence == Presence::absent) return 0;
    total += presence == Presence::active ? 1 : 0;
  }
  return total;
}

std::optional<Candidate> CandidateTable::activate(Picks picks, const Combination& wanted,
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
void CandidateTable::cheapen(Candidate& best, const Combination& wanted) const {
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

std::optional<Candidate> CandidateTable::plainest(const Combination& wanted) const {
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

}  // namespace attnlab::conformance
