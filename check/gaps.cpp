#include "check/gaps.h"

#include <algorithm>

#include "check/suite/factors.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

bool is_refusal(const Judgement& judgement) {
  return judgement.verdict == Verdict::skipped && !judgement.undecided &&
         judgement.message != out_of_memory;
}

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
    by_cause[each->undecided     ? "undecided"
             : is_refusal(*each) ? "skipped"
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
    if (standing.refusal.empty() && is_refusal(judgement)) standing.refusal = judgement.message;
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
  const auto is_refused = [&](const Topic& topic) {
    const auto found = topics_.find(topic);
    return found != topics_.end() && !found->second.judged && !found->second.refusal.empty();
  };
  std::map<std::string, std::vector<std::string>> refused_values;
  for (const auto& [topic, standing] : topics_) {
    if (is_refused(topic)) refused_values[topic.first].push_back(topic.second);
  }
  std::vector<Gap> gaps;
  for (auto& [name, values] : refused_values) {
    const std::string& refusal = topics_.at({name, values[0]}).refusal;
    std::ranges::stable_sort(values, {}, &std::string::size);
    const std::string which = values[0].empty() ? "" : " with " + join(values, ", ");
    gaps.push_back({name, "refused", fmt::format("every try{} was refused: {}", which, refusal)});
  }
  std::vector<const Judgement*> unexplained;
  for (const Skip& skip : skips_) {
    if (!is_refusal(skip.judgement) || std::ranges::none_of(skip.topics, is_refused))
      unexplained.push_back(&skip.judgement);
  }
  std::ranges::move(gaps_of_skips(unexplained), std::back_inserter(gaps));
  return gaps;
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

  // An option that the user has pinned to off is not declared any more.
  Features declared = scope_.subject.features & ~Features{ATTNLAB_LSE};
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
  if (!suite.past_the_variants.empty() && scope_.quick()) {
    gaps.push_back({"variants", "variants",
                    "the level has too few variants for " + join(suite.past_the_variants, ", ")});
  }
  return gaps;
}

}  // namespace attnlab::conformance
