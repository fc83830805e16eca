#include "check/diagnosis/diagnosis.h"

#include <algorithm>

#include <ranges>
#include "check/attempt.h"
#include "core/support/option.h"

namespace attnlab::conformance {
namespace {

using Change = std::function<void(Trial&)>;

struct Simplification {
  std::string need;  ///< reported if the trial passes after the change; may be empty
  Change change;
};

void set_heads(Trial& trial, int64_t q_heads, int64_t kv_heads) {
  if (q_heads > trial.layer.q_heads || kv_heads > trial.layer.kv_heads) return;
  trial.layer.q_heads = q_heads;
  trial.layer.kv_heads = kv_heads;
}

std::vector<Simplification> simpler_runs(const Trial& now) {
  const CacheOptions& cache = now.run.cache;
  const char* poison = cache.filler == Filler::nan ? "NaN in memory that no query may see"
                                                   : "large values in memory that no query may see";
  const bool is_far = cache.page_pad > INT16_MAX;
  return {
      {"", [](Trial& t) { t.twin = Twin::none; }},
      {"a second call on one plan", [](Trial& t) { t.run.contract.attends_twice = false; }},
      {"a single multiprocessor", [](Trial& t) { t.run.contract.one_processor = false; }},
      {"padded steps", [](Trial& t) { t.run.contract.padded = false; }},
      {describe_options(Contract{.views = now.run.contract.views}).erase(0, 2),
       [](Trial& t) { t.run.contract.views = Views::dense; }},
      {is_far ? "" : "large page ids", [](Trial& t) { t.run.cache.spare_pages = 0; }},
      {"chunks", [](Trial& t) { t.run.chunk = whole_chunk; }},
      {now.twin == Twin::none ? "several threads" : "", [](Trial& t) { t.run.kernel.threads = 1; }},
      {"a " + to_text(cache.kind) + " cache",
       [](Trial& t) { t.run.cache.kind = CacheKind::contiguous; }},
      {"a padded token stride", [](Trial& t) { t.run.cache.token_pad = 0; }},
      {is_far ? "offsets past 2^31" : "a padded page stride",
       [](Trial& t) { t.run.cache.page_pad = 0; }},
      {"the " + to_text(cache.layout) + " layout",
       [](Trial& t) {
         t.run.cache.layout = Layout::nhd;
         t.run.cache.k_strides = t.run.cache.v_strides = std::nullopt;
       }},
      {fmt::format("pages of {}", cache.page_size), [](Trial& t) { t.run.cache.page_size = 16; }},
      {poison, [](Trial& t) { t.run.cache.filler = Filler::zero; }}};
}

/// Backwards through the table, so that a term goes before those that it depends on.
std::vector<Simplification> simpler_options() {
  std::vector<Simplification> all;
  const auto add_tensor = [&](const Term& term) {
    all.push_back({term.phrase, [&term](Trial& t) { t.generated &= ~term.feature; }});
  };
  for (const QueryTerm& row : key_terms()) add_tensor(row.term);
  for (const HeadTerm& row : head_terms()) add_tensor(row.term);
  for (const ScalarTerm& row : std::views::reverse(scalar_terms())) {
    all.push_back({row.term.phrase, [&row](Trial& t) {
                     if (row.term.feature == ATTNLAB_LATENT && t.layer.latent)
                       t.layer.v_dim = t.layer.head_dim;
                     row.turn_off(t.layer);
                   }});
  }
  all.push_back(
      {"a v_dim other than head_dim", [](Trial& t) { t.layer.v_dim = t.layer.head_dim; }});
  all.push_back({"queries that do not end at the last key", [](Trial& t) {
                   for (Lengths& lengths : t.sequences) lengths = {lengths.q_len, lengths.kv_len};
                 }});
  return all;
}

std::vector<Simplification> simpler_lists(const Trial& now) {
  using enum ListStyle::Padding;
  const Change sort = [](Trial& t) { t.lists.shuffled = false; };
  if (!now.has_lists() && !now.layer.drawn.span) return {};
  if (!now.has_lists()) return {{"spans in no order, or after an empty one", sort}};
  const auto replace = [](ListStyle::Padding from, ListStyle::Padding to) -> Change {
    return [=](Trial& t) { t.lists.padding = t.lists.padding == from ? to : t.lists.padding; };
  };
  return {{"listed keys that another rule hides", [](Trial& t) { t.lists.past_rules = false; }},
          {"lists in no order", sort},
          {"", replace(by_row, last)},
          {"", replace(by_row, first)},
          {"", replace(by_row, inside)},
          {"", replace(by_row, alone)},
          {"padding at the start of a list", replace(first, last)},
          {"padding inside a list", replace(inside, last)},
          {"a list of nothing but padding", replace(alone, last)},
          {"padding (-1) in a list", replace(last, none)}};
}

std::vector<Simplification> simpler_data(const Trial& now, const Trial& base) {
  const Layer& layer = now.layer;
  const auto two_groups = [](Trial& t) { set_heads(t, t.layer.q_heads / t.layer.kv_heads * 2, 2); };
  const auto calm_scores = [](Trial& t) {
    if (t.scores > Scores::focused)
      t.scores = t.values == Values::probe ? Scores::equal : Scores::focused;
  };
  const auto replace_scores = [](Scores from, Scores to) -> Change {
    return [=](Trial& t) { t.scores = t.scores == from ? to : t.scores; };
  };
  const auto replace_values = [](Values from, Values to) -> Change {
    return [=](Trial& t) { t.values = t.values == from ? to : t.values; };
  };
  static constexpr std::array scores_needed{"",
                                            "",
                                            "",
                                            "a spike in the scores",
                                            "a spike in the scores",
                                            "a high score on a hidden key",
                                            "scores that keep rising",
                                            "a sink key over many quiet ones",
                                            "hugely positive scores",
                                            "hugely negative scores",
                                            "huge scores"};
  static_assert(scores_needed.size() == kinds_of_scores);
  return {
      {"several heads", [](Trial& t) { set_heads(t, 1, 1); }},
      {now.layer.kv_heads > 1 ? "several KV heads" : "a group of more than 2 heads",
       [](Trial& t) { set_heads(t, 2, 1); }},
      {"grouped heads", [](Trial& t) { set_heads(t, t.layer.kv_heads, t.layer.kv_heads); }},
      {"", [](Trial& t) { set_heads(t, 4, 2); }},
      {"", two_groups},
      {"", [](Trial& t) { set_heads(t, t.layer.group(), 1); }},
      {fmt::format("dim {}", layer.head_dim),
       [dim = base.layer.head_dim](Trial& t) { set_dim(t.layer, dim); }},
      {to_text(layer.dtype), [dtype = base.layer.dtype](Trial& t) { set_dtype(t.layer, dtype); }},
      // A probe is exact, so it goes on failing at sizes where other data would stop.
      {"", [](Trial& t) { t = as_probe(t); }},
      {"", replace_scores(Scores::by_row, Scores::high)},
      {"", replace_scores(Scores::by_row, Scores::low)},
      {scores_needed.at(static_cast<size_t>(now.scores)), calm_scores},
      {"large values", replace_values(Values::large, Values::steady)},
      {"numbers past 65,504", replace_values(Values::huge, Values::mixed)}};
}

/// Moves a sequence's end and its number of queries back, and keeps its alignment.
void shorten(Lengths& lengths, int64_t queries, int64_t keys) {
  lengths = {lengths.q_len - queries, lengths.kv_len - keys, lengths.q_offset + queries - keys};
}

class Shrinker {
 public:
  Shrinker(Subject& subject, const Scope& scope, Shrunk failure, const Deadline& deadline)
      : subject_(subject),
        scope_(scope),
        best_(std::move(failure)),
        first_(best_.judgement),
        deadline_(deadline) {}

  Shrunk run() && {
    for (std::string before; before != signature(best_.trial) && !deadline_.passed();) {
      before = signature(best_.trial);
      best_.needs.clear();
      drop_sequences();
      simplify(simpler_runs(best_.trial));
      simplify(simpler_options());
      simplify(simpler_lists(best_.trial));
      simplify(simpler_data(best_.trial, scope_.base(0)));
      reduce_sizes();
    }
    return std::move(best_);
  }

 private:
  enum class Outcome { adopted, mended, no_use };

  static std::string signature(const Trial& trial) {
    return fmt::format("{} {} {} {} {}", describe(trial), describe(trial.run),
                       static_cast<int>(trial.twin), static_cast<int>(trial.run.cache.filler),
                       trial.run.kernel.threads);
  }

  Outcome try_change(const Change& change) {
    if (deadline_.passed()) return Outcome::no_use;
    Trial changed = best_.trial;
    change(changed);
    const std::optional<Trial> trial = scope_.fit(changed);
    if (!trial || signature(*trial) == signature(best_.trial)) return Outcome::no_use;
    const Judgement judgement = attempt(subject_, *trial);
    // Without NaN in the memory that it reads by mistake, a fault gives a finite wrong number.
    const bool lost_its_nan = best_.trial.run.cache.filler == Filler::nan &&
                              trial->run.cache.filler != Filler::nan &&
                              first_.severity() == Severity::not_finite &&
                              judgement.verdict == Verdict::wrong && judgement.worst;
    if (lost_its_nan) first_ = judgement;
    if (!is_same_fault(first_, judgement))
      return judgement.verdict < first_.verdict ? Outcome::mended : Outcome::no_use;
    best_.trial = *trial;
    best_.judgement = judgement;
    return Outcome::adopted;
  }

  void simplify(const std::vector<Simplification>& simplifications) {
    for (const auto& [need, change] : simplifications) {
      if (try_change(change) == Outcome::mended && !need.empty()) best_.needs.push_back(need);
    }
  }

  void drop_sequences() {
    for (int64_t count = std::ssize(best_.trial.sequences) / 2; count > 0; count /= 2) {
      // If no large part of a crowd can go, its size is the cause, and each request need not be
      // tried.
      constexpr int most_refusals = 12;
      for (int64_t first = 0;
           first + count <= std::ssize(best_.trial.sequences) && first < most_refusals * count;) {
        const auto drop = [&](Trial& t) {
          t.sequences.erase(t.sequences.begin() + first, t.sequences.begin() + first + count);
        };
        if (try_change(drop) != Outcome::adopted) first += count;
      }
    }
    if (best_.trial.sequences.size() > 1 && !deadline_.passed())
      best_.needs.emplace_back("several requests in one batch");
  }

  /// Takes away as much of `room` as it can: all of it, then a half, a quarter and so on.
  void reduce(int64_t room, const std::function<void(Trial&, int64_t)>& take) {
    for (int64_t amount = room; amount > 0;
         amount = std::min(room, amount == 1 ? 0 : (amount + 1) / 2)) {
      if (try_change([&](Trial& t) { take(t, amount); }) == Outcome::adopted) room -= amount;
    }
  }

  void reduce_sizes() {
    for (const ScalarTerm& row : scalar_terms()) {
      if (const int64_t* value = row.integer(best_.trial.layer)) {
        reduce(*value - 1, [&](Trial& t, int64_t by) { *row.integer(t.layer) -= by; });
      }
    }
    if (best_.trial.run.chunk != whole_chunk) {
      reduce(best_.trial.run.chunk - 1, [](Trial& t, int64_t by) { t.run.chunk -= by; });
    }
    constexpr size_t most_shortened = 16;
    for (size_t i = 0; i < std::min(best_.trial.sequences.size(), most_shortened); ++i) {
      const auto now = [&] { return best_.trial.sequences[i]; };
      reduce(now().q_len - 1, [&](Trial& t, int64_t by) { shorten(t.sequences[i], by, 0); });
      reduce(now().kv_len - now().q_len,
             [&](Trial& t, int64_t by) { shorten(t.sequences[i], 0, by); });
      reduce(std::min(now().q_len, now().kv_len) - 1,
             [&](Trial& t, int64_t by) { shorten(t.sequences[i], by, by); });
    }
  }

  Subject& subject_;
  const Scope& scope_;
  Shrunk best_;
  Judgement first_;  ///< what each smaller case is compared with, so that the fault cannot drift
  const Deadline& deadline_;
};

}  // namespace

Shrunk shrink(Subject& subject, const Scope& scope, Shrunk failure, const Deadline& deadline) {
  return Shrinker(subject, scope, std::move(failure), deadline).run();
}

Trial tamed(Trial trial) {
  trial.run.cache.kind = CacheKind::contiguous;
  trial.run.cache.filler = Filler::zero;
  trial.run.chunk = whole_chunk;
  trial.twin = Twin::none;
  return trial;
}

}  // namespace attnlab::conformance
