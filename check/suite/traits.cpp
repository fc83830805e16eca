#include "check/suite/traits.h"

#include <algorithm>
#include <bit>

#include "check/suite/factors.h"
#include "core/attention/visible_keys.h"
#include "core/support/integer.h"

namespace attnlab::conformance {

/// Lists the traits of a trial's main request.
class TraitCoverage::Reader {
 public:
  enum class Detail { reach, all };

  Reader(TraitCoverage& coverage, const Trial& trial, Detail detail)
      : coverage_(coverage),
        trial_(trial),
        layer_(trial.layer),
        main_(trial.sequences[main_request(std::ssize(trial.sequences))]),
        queries_(std::min(main_.q_len, trial.run.chunk)),
        visible_(trial.most_visible_keys()),
        in_detail_(detail == Detail::all) {}

  Traits read() && {
    // A query that sees one key gives its value whatever else is wrong.
    if (queries_ == 0 || visible_ < 2) return {};
    read_circumstances();
    read_variant();
    read_lengths();
    if (in_detail_ && coverage_.scope_.subject.batches) read_batch();
    if (in_detail_ && coverage_.scope_.subject.paged) read_cache();
    std::ranges::sort(traits_.facts, {}, &Traits::Fact::id);
    return std::move(traits_);
  }

 private:
  void read_circumstances() {
    const Features in_effect = trial_.features_in_effect();
    under(true, 5);
    under(queries_ > 1, 2);
    under(queries_ > 1 && layer_.spec.causal, 2);
    under(queries_ > 32, 1);
    under(main_.q_offset > 0, 1);
    under(visible_ > 64, 2);
    // ALiBi leaves no weight for keys that lie far back.
    under(visible_ > 512 && !trial_.has_standard_term(), 2);
    under(visible_ == main_.kv_len && !trial_.has_standard_term(), 2);
    under(layer_.kv_heads > 1, 2);
    under(layer_.kv_heads > 1 && layer_.group() > 1, 1);
    under(layer_.group() > 1, 1);
    under((in_effect & (ATTNLAB_SOFTCAP | ATTNLAB_SINK_LOGITS)) == 0, 2);  // they hide huge scores
    under(trial_.sequences.size() > 1, 1);
    const bool is_plain = (trial_.features() & ~Features{ATTNLAB_WINDOW}) == 0;
    under(is_plain, 1);
    under(!layer_.spec.window, 1);
    under(!layer_.spec.window && is_plain && layer_.q_heads > 1, 2);  // as in most calls

    const std::vector<Features>& options = coverage_.options_;
    const int weight = std::min<int>(3, (64 - bits_) / std::max<int>(1, std::ssize(options)));
    for (const Features option : options) {
      const bool is_on = (in_effect & option) != 0;
      // A scale of 1 hides whether a term comes before it or after.
      under(is_on && layer_.spec.scale != 1, weight);
      whether(is_on);
    }
  }

  void read_variant() {
    exactly(static_cast<int64_t>(layer_.dtype), 10);
    exactly(layer_.spec.scale ? 1 : 0, 10);
    for (const int64_t count : {layer_.q_heads, layer_.kv_heads, layer_.group()}) {
      past(count, 1);
      whether(!std::has_single_bit(static_cast<std::uint64_t>(count)));
    }
    exactly(std::min<int64_t>(layer_.kv_heads, 9), 3);
    exactly(std::min<int64_t>(layer_.group(), 17), 3);
    exactly(layer_.head_dim, 2);
    // Kernels that pack a group into a tile are built for each pair of these two.
    if (!in_detail_) exactly(layer_.head_dim * 32 + std::min<int64_t>(layer_.group(), 17), 1);
    for (const int64_t usual : {64, 128, 256}) whether(layer_.head_dim == usual, 4);
    past(layer_.head_dim, 32);
    octave(std::max<int64_t>(layer_.head_dim, 32));
    for (const int64_t tile : {16, 32, 64})
      whether(layer_.head_dim > tile && layer_.head_dim % tile != 0, 6);

    const int64_t window = layer_.spec.window.value_or(0);
    whether(window == 0);
    past(window, 16, 2);
    for (const int64_t most : {16, 64, 256}) whether(window > 0 && window <= most, 3);
    at_edges(window, 16, 128);
    exactly(std::min<int64_t>(layer_.spec.sink_tokens, 128), 3);
    exactly(std::llround(layer_.spec.softcap.value_or(0)), 1);
    if (!coverage_.scope_.subject.paged) return;
    const int64_t page_size = trial_.run.cache.page_size;
    exactly(page_size, 3);
    past(page_size, 8);
    whether(!std::has_single_bit(static_cast<std::uint64_t>(page_size)));
  }

  void read_lengths() {
    const int64_t cached = std::max<int64_t>(main_.kv_len - queries_, 0);
    const int64_t window = layer_.spec.window.value_or(0);
    past(queries_, 1);
    past(queries_ * layer_.group(), 8);
    past(main_.kv_len, 16, 5);
    whether(window > 0 && queries_ > window);
    if (!in_detail_) return;
    past(cached, 16, 2);
    octave(queries_);
    octave(main_.kv_len);
    whether(queries_ == 1);
    whether(queries_ > 1 && queries_ <= 4);
    whether(queries_ * layer_.group() <= 16);
    whether(cached == 0);
    at_edges(queries_, 8, 128);
    at_edges(main_.kv_len, 16, 512);
    at_edges(cached, 16, 512);
    past(window > 0 ? main_.kv_len / window : 0, 1, 3, 8);
    whether(window >= main_.kv_len);
    whether(window > 0 && main_.kv_len == window + 1, 2);
    whether(main_.q_offset != main_.kv_len - main_.q_len, 3);
    exactly(static_cast<int64_t>(trial_.run.contract.views), 3);
  }

  void read_batch() {
    const int64_t requests = std::ssize(trial_.sequences);
    int64_t queries = 0;
    int64_t fewest = INT64_MAX;
    int64_t most = 0;
    bool has_a_decode = false;
    for (const Lengths& lengths : trial_.sequences) {
      const int64_t count = std::min(lengths.q_len, trial_.run.chunk);
      queries += count;
      fewest = std::min(fewest, count), most = std::max(most, count);
      has_a_decode = has_a_decode || count == 1;
    }
    past(requests, 1, 4);
    octave(requests);
    whether(!std::has_single_bit(static_cast<std::uint64_t>(requests)));
    past(queries, 16);
    past(trial_.longest_kv_len(), 256);
    past(trial_.longest_kv_len() / std::max<int64_t>(main_.kv_len, 1), 1, 3, 256);
    whether(fewest == 0);
    whether(requests > 1 && fewest == most);
    whether(requests > 4 && fewest == most && most > 1 && most <= 8, 5);  // drafts to verify
    whether(has_a_decode && most > 1);
  }

  void read_cache() {
    const CacheOptions& cache = trial_.run.cache;
    const int64_t pages = ceil_div(main_.kv_len, cache.page_size);
    past(pages, 1, 2);
    past(pages + cache.spare_pages, 16, 2);
    whether(main_.kv_len % cache.page_size == 0);
    whether(main_.kv_len % cache.page_size == 1);
    exactly(static_cast<int64_t>(cache.kind), 3);
    exactly(static_cast<int64_t>(cache.layout), 3);
    whether(cache.layout == Layout::hnd && layer_.kv_heads > 1 && cache.page_size > 1);
    whether(cache.token_pad > 0);
    whether(cache.page_pad > 0);
    whether(trial_.run.chunk < main_.q_len, 3);
    whether(trial_.run.contract.padded, 3);
  }

  // Each call below is one test, and has the same place in the order for every trial.

  void under(bool holds, int weight) {
    if (holds && weight > 0) traits_.circumstances |= ((std::uint64_t{1} << weight) - 1) << bits_;
    bits_ += weight;
  }

  void whether(bool holds, int weight = 10) {
    if (holds) note(0, weight);
    ++test_;
  }

  void exactly(int64_t value, int weight) { note(value, weight), ++test_; }

  /// Which power of two a dispatcher would round it up to.
  void octave(int64_t value) { exactly(std::bit_width(static_cast<std::uint64_t>(value - 1)), 2); }

  /// Each power of two that it exceeds, where a buffer or a grid may run out.
  void past(int64_t value, int64_t least, int weight = 3, int64_t most = 1 << 16) {
    for (int64_t limit = least; limit < value && limit <= most; limit *= 2) note(limit, weight);
    ++test_;
  }

  /// Each size of tile that it fills exactly, or misses by one.
  void at_edges(int64_t value, int64_t least, int64_t most) {
    for (int64_t tile = least; tile <= std::min(most, value); tile *= 2) {
      if (const int64_t side = (value + 1) % tile; side <= 2) note(tile + side, 1);
    }
    ++test_;
  }

  void note(int64_t value, int weight) {
    const auto [known, is_new] =
        coverage_.ids_.try_emplace(value << 8 | test_, std::ssize(coverage_.ids_));
    if (is_new) coverage_.met_.emplace_back(known->second + 1);
    traits_.facts.push_back({known->second, weight});
  }

  TraitCoverage& coverage_;
  const Trial& trial_;
  const Layer& layer_;
  const Lengths& main_;
  int64_t queries_;  ///< in one step
  int64_t visible_;
  bool in_detail_;
  int64_t test_ = 0;
  int bits_ = 0;
  Traits traits_;
};

TraitCoverage::TraitCoverage(const Scope& scope) : scope_(scope) {
  for (const Term* term : all_terms()) {
    const bool is_new = std::ranges::count(options_, term->feature) == 0;
    if (term->feature != 0 && scope.has(term->feature) && is_new) options_.push_back(term->feature);
  }
}

Traits TraitCoverage::of(const Trial& trial) {
  return Reader(*this, trial, Reader::Detail::all).read();
}

std::vector<Traits> TraitCoverage::within_reach(Trial variant, const Budget& budget) {
  variant.run = {.cache = {.page_size = variant.run.cache.page_size}, .chunk = whole_chunk};
  const auto fits = [&](int64_t queries, int64_t keys) {
    variant.sequences = {{queries, keys}};
    return keys <= scope_.subject.max_len && budget.cost(variant) <= budget.most / 3;
  };
  int64_t keys = 8;
  while (keys < 1 << 16 && fits(2, 2 * keys + 1)) keys *= 2;
  int64_t queries = 4;
  while (queries < 1 << 10 && fits(2 * queries + 1, 2 * queries + 2)) queries *= 2;

  std::vector<Traits> all;
  for (const Lengths& lengths : {Lengths{2, keys + 1}, {queries + 1, queries + 2}}) {
    variant.sequences = {lengths};
    all.push_back(Reader(*this, variant, Reader::Detail::reach).read());
  }
  return all;
}

int64_t TraitCoverage::gain(const Traits& traits) const {
  constexpr int own_weight = 100;  // of a fact alone, against that of a partner
  int64_t total = 0;
  const Traits::Fact* const first = traits.facts.data();
  for (const Traits::Fact& fact : traits.facts) {
    const std::uint64_t* const met = met_[fact.id].data();
    int64_t sum = 0;
    for (const Traits::Fact* other = first; other <= &fact; ++other) {
      const std::uint64_t fresh = traits.circumstances & ~met[other->id];
      if (fresh != 0) sum += std::popcount(fresh) * (other == &fact ? own_weight : other->weight);
    }
    total += sum * fact.weight;
  }
  return total;
}

void TraitCoverage::add(const Traits& traits) {
  const Traits::Fact* const first = traits.facts.data();
  for (const Traits::Fact& fact : traits.facts) {
    std::uint64_t* const met = met_[fact.id].data();
    for (const Traits::Fact* other = first; other <= &fact; ++other)
      met[other->id] |= traits.circumstances;
  }
}

}  // namespace attnlab::conformance
