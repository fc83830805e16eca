#include "check/gaps.h"

#include <algorithm>
#include <set>

#include "check/suite/factors.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

/// The most common few, with their counts.
std::string summarise_reasons(const std::vector<const Judgement*>& skipped) {
  constexpr size_t most = 3;
  std::map<std::string, int64_t> counts;
  for (const Judgement* each : skipped) ++counts[each->message];
  if (counts.size() == 1) return counts.begin()->first;
  std::vector<std::pair<std::string, int64_t>> reasons(counts.begin(), counts.end());
  std::ranges::stable_sort(reasons, std::greater{}, &std::pair<std::string, int64_t>::second);
  std::vector<std::string> parts;
  for (const auto& [reason, count] : std::span(reasons).first(std::min(most, reasons.size())))
    parts.push_back(fmt::format("{} ({})", reason, count));
  if (reasons.size() > most) parts.push_back(counted(std::ssize(reasons) - most, "more reason"));
  return join(parts, "; ");
}

/// A script stands for a decode at its greatest length, and a merge for nothing.
Trial as_trial(const SuiteEntry& entry) {
  if (const auto* script = std::get_if<Script>(&entry.test))
    return {.layer = script->layer, .sequences = {{1, script->room().length}}, .run = script->run};
  const auto* trial = std::get_if<Trial>(&entry.test);
  return trial != nullptr ? *trial : Trial();
}

}  // namespace

std::vector<Gap> gaps_of_skips(const std::vector<const Judgement*>& skipped) {
  std::map<std::string, std::vector<const Judgement*>> by_cause;
  for (const Judgement* each : skipped)
    by_cause[each->undecided      ? "undecided"
             : each->is_refusal() ? "skipped"
                                  : "memory"]
        .push_back(each);
  std::vector<Gap> gaps;
  for (const auto& [name, cases] : by_cause) {
    const std::string count = counted(std::ssize(cases), "case was", "cases were");
    gaps.push_back({name, name == "skipped" ? "refused" : name,
                    name == "undecided"
                        ? count + " within a bound that is too wide to tell right from wrong"
                        : count + " skipped: " + summarise_reasons(cases)});
  }
  return gaps;
}

std::vector<Gap> gaps_of_skips(const Report& report) {
  std::vector<const Judgement*> skipped;
  for (const CheckResult& result : report.results) {
    if (result.judgement.verdict == Verdict::skipped) skipped.push_back(&result.judgement);
  }
  return gaps_of_skips(skipped);
}

std::vector<GapLedger::Topic> GapLedger::topics_of(const SuiteEntry& entry) const {
  if (std::holds_alternative<MergeTrial>(entry.test)) return {{"merge", ""}};
  const Trial trial = as_trial(entry);
  const Layer& layer = trial.layer;
  std::vector<Topic> topics{{"dtype", to_text(layer.dtype)},
                            {"head_dim", to_text(layer.head_dim)},
                            {"heads", fmt::format("{}/{}", layer.q_heads, layer.kv_heads)}};
  for (const std::string& feature : feature_names(trial.features_in_effect()))
    topics.emplace_back(feature, "");
  for (const Pin* pin : scope_.lists()) {
    const bool is_term = find_axis(pin->axis).group == AxisGroup::attention;
    if (is_term && scalar_term(pin->axis).is_on(layer) &&
        !trial.is_in_effect(scalar_term(pin->axis)))
      continue;
    for (const Pin::Choice& choice : pin->choices) {
      if (choice.is_met_by(trial)) topics.emplace_back(pin->axis, choice.text);
    }
  }
  if (entry.group == "slopes" || entry.group == "offsets") topics.emplace_back(entry.group, "");
  if (scope_.subject.paged) {
    const CacheOptions& cache = trial.run.cache;
    topics.insert(topics.end(), {{"page_size", to_text(cache.page_size)},
                                 {"layout", to_text(cache.layout)},
                                 {"cache", to_text(cache.kind)}});
  }
  return topics;
}

void GapLedger::record(const SuiteEntry& entry, const Judgement& judgement) {
  const bool judged = judgement.verdict != Verdict::skipped;
  std::vector<Topic> topics = topics_of(entry);
  for (const Topic& topic : topics) {
    Standing& standing = topics_[topic];
    standing.judged |= judged;
    if (standing.refusal.empty() && judgement.is_refusal()) standing.refusal = judgement.message;
  }
  const Exercised& exercised = judgement.exercised;
  saw_lse_ |= judged && exercised.lse;
  if (const auto* script = std::get_if<Script>(&entry.test)) {
    const auto note = [&](const char* name, Operation::Kind kind, bool accepted) {
      if (std::ranges::count(script->operations, kind, &Operation::kind) == 0) return;
      Standing& standing = topics_[{name, ""}];
      standing.judged |= judged && accepted;
      if (!accepted && standing.refusal.empty())
        standing.refusal = judged ? exercised.refusal : judgement.message;
    };
    note("fork", Operation::Kind::fork, exercised.fork);
    note("rollback", Operation::Kind::rollback, exercised.rollback);
  }
  if (judged) return;
  // A refused option also explains the skips of cases in which it has no effect.
  for (const std::string& feature : feature_names(as_trial(entry).features()))
    topics.emplace_back(feature, "");
  skips_.push_back({std::move(topics), judgement});
}

std::vector<Gap> GapLedger::of_refusals() const {
  std::map<Topic, std::string> refusals;
  std::map<std::string, std::vector<std::string>> refused_values;
  for (const auto& [topic, standing] : topics_) {
    std::string refusal = refusal_of(topic);
    if (refusal.empty()) continue;
    refusals[topic] = std::move(refusal);
    refused_values[topic.first].push_back(topic.second);
  }
  const auto is_refused = [&](const Topic& topic) { return refusals.contains(topic); };
  std::vector<Gap> gaps;
  for (auto& [name, values] : refused_values) {
    const std::string& refusal = refusals.at({name, values[0]});
    std::ranges::stable_sort(values, {}, &std::string::size);
    const std::string which = values[0].empty() ? "" : " with " + join(values, ", ");
    gaps.push_back({name, "refused", fmt::format("every try{} was refused: {}", which, refusal)});
  }
  std::vector<const Judgement*> unexplained;
  for (const Skip& skip : skips_) {
    if (!skip.judgement.is_refusal() || std::ranges::none_of(skip.topics, is_refused))
      unexplained.push_back(&skip.judgement);
  }
  std::ranges::move(gaps_of_skips(unexplained), std::back_inserter(gaps));
  return gaps;
}

std::vector<Gap> GapLedger::of_listed_values() const {
  std::map<std::string, std::vector<std::string>> listed;
  if (scope_.subject.gives_numbers) {
    for (const DType dtype : scope_.subject.dtypes) listed["dtype"].push_back(to_text(dtype));
    for (const int64_t dim : scope_.subject.head_dims) listed["head_dim"].push_back(to_text(dim));
  }
  for (const Pin* pin : scope_.lists()) {
    for (const Pin::Choice& choice : pin->choices) listed[pin->axis].push_back(choice.text);
  }
  std::vector<Gap> gaps;
  for (auto& [axis, values] : listed) {
    std::erase_if(values, [&, &name = axis](const std::string& value) {
      return topics_.contains({name, value});
    });
    if (!values.empty())
      gaps.push_back(
          {axis, axis,
           "no case of this level, within its cost and lengths, tests " + join(values, ", ")});
  }
  return gaps;
}

// A reason that was also given for a value that the subject takes is about something else.
std::string GapLedger::refusal_of(const Topic& topic) const {
  const auto found = topics_.find(topic);
  if (found == topics_.end() || found->second.judged) return "";
  if (topic.second.empty()) return found->second.refusal;
  std::set<std::string> reasons;
  std::set<std::string> about_others;
  for (const Skip& skip : skips_) {
    for (const Topic& other : skip.topics) {
      if (other.first != topic.first || other.second.empty() || !skip.judgement.is_refusal())
        continue;
      if (other == topic) reasons.insert(skip.judgement.message);
      if (topics_.at(other).judged) about_others.insert(skip.judgement.message);
    }
  }
  const auto own = std::ranges::find_if(
      reasons, [&](const std::string& reason) { return !about_others.contains(reason); });
  return own == reasons.end() ? "" : *own;
}

std::vector<Gap> GapLedger::of_design(const Suite& suite) const {
  std::vector<Gap> gaps;
  const int64_t max_len = scope_.subject.max_len;
  const bool is_cut = max_len < longest_at(scope_.level);
  if (is_cut) {
    gaps.push_back({"max_len", "max_len",
                    fmt::format("no sequence had more than {}, and the level goes up to {}",
                                counted(max_len, "key"), longest_at(scope_.level))});
  }
  for (const std::string& group : suite.lost_groups)
    gaps.push_back({group, "max_len", "each of this group's cases is longer than max_len"});

  if (scope_.subject.paged && !scope_.quick() && scope_.is_pinned("page_pad"))
    gaps.push_back(
        {"offsets", "offsets", "page_pad is given, so no page was put past element 2^31"});

  // An option that the user has pinned to off is not declared any more.
  Features declared = scope_.subject.features & ~Features{ATTNLAB_LSE};
  if (scope_.is_pinned("kv_dtype")) declared &= ~format_features | pinned_features(scope_);
  for (const Term* term : all_terms()) {
    if (scope_.is_pinned(term->name) || scope_.is_pinned(term->feature_name))
      declared &= ~term->feature | pinned_features(scope_);
  }
  for (const std::string& name : feature_names(declared)) {
    const auto found = topics_.find({name, ""});
    if (found != topics_.end()) continue;
    gaps.push_back({name, is_cut ? "max_len" : name,
                    is_cut
                        ? "it has no effect on any case within max_len and the other options"
                        : "it has no effect on any case that this level has with these options"});
  }
  const auto needs = [&](const char* declaration, bool is_declared, const char* feature) {
    if (is_declared && !topics_.contains({feature, ""}))
      gaps.push_back({declaration, "lse", fmt::format("only the feature {} can show it", feature)});
  };
  needs("lse_has_sink", !scope_.conventions.lse_has_sink, "sink_logits");
  if (!topics_.contains({"indices", ""}))  // a list of padding alone shows it too
    needs("empty_lse", scope_.conventions.empty_lse != Conventions().empty_lse, "empty_rows");
  std::ranges::move(of_listed_values(), std::back_inserter(gaps));
  return gaps;
}

}  // namespace attnlab::conformance
