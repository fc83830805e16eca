#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <set>

#include "check/diagnosis/reading.h"
#include "core/attention/terms.h"

namespace attnlab::conformance {
namespace {

class Misreadings {
 public:
  Misreadings(const Case& item, const Reading& right)
      : item_(item), right_(right), layer_(item.layer), spec_(layer_.spec) {}

  std::vector<Reading> all() && {
    add_windows();
    add_other_masks();
    for (Reading& reading : readings_) reading.about_mask = true;
    add_scores();
    add_head_terms();
    add_head_maps();
    add_tensors();
    add_formats();
    add_channels();
    add_lse_forms();
    std::ranges::move(list_misreadings(item_, right_), std::back_inserter(readings_));
    return std::move(readings_);
  }

 private:
  Reading& add(const std::string& fault, bool nearby = false) {
    Reading& reading = readings_.emplace_back(right_);
    reading.fault = fault;
    reading.nearby = nearby;
    return reading;
  }

  Spec& add_spec(const char* fault, bool nearby = false) { return add(fault, nearby).layer.spec; }

  void add_windows() {
    if (!spec_.window) return;
    add_spec("the window is one key too wide", true).window = *spec_.window + 1;
    add_spec("the window is one key too narrow", true).window = *spec_.window - 1;
    add_spec("the window is ignored").window.reset();
    if (spec_.sink_tokens == 0) return;
    add_spec("the sink tokens are dropped").sink_tokens = 0;
    add_spec("one sink token too many is kept").sink_tokens += 1;
    if (spec_.sink_tokens > 1) add_spec("one sink token too few is kept").sink_tokens -= 1;
    add_spec("the sink tokens are counted into the window").window =
        *spec_.window - spec_.sink_tokens;
  }

  void add_other_masks() {
    add("the mask is aligned top-left: the first query is taken for position 0", true).top_left =
        true;
    const auto add_reach = [&](const char* fault, std::optional<int64_t> lookahead) {
      Spec& spec = add_spec(fault);
      spec.causal = false;
      spec.lookahead = lookahead;
    };
    if (spec_.causal) {
      add_reach("the causal mask is not applied", std::nullopt);
      add_reach("a query sees one key past its own", 1);
      add_reach("a query does not see its own key", -1);
    } else {
      add_spec("a causal mask is applied").causal = true;
    }
    if (spec_.lookahead) {
      add_reach("the lookahead is one key too long", *spec_.lookahead + 1);
      add_reach("the lookahead is one key too short", *spec_.lookahead - 1);
      add_reach("the lookahead is ignored", std::nullopt);
    }
    if (spec_.prefix > 0) add_spec("the prefix is not bidirectional").prefix = 0;
    if (spec_.local_block) add_spec("the local blocks are ignored").local_block.reset();
  }

  void add_scores() {
    const double scale = layer_.scale();
    add_spec("the scale is missing").scale = 1;
    add_spec("the scale is applied twice").scale = scale * scale;
    add_spec("the softmax is in base 2, with no factor of log2(e)").scale =
        scale * std::numbers::ln2;
    if (spec_.scale) add_spec("the given scale is ignored for 1/sqrt(head_dim)").scale.reset();
    if (spec_.softcap) add_spec("the softcap is ignored").softcap.reset();
    if (!layer_.alibi_slopes.empty()) {
      add("ALiBi is ignored").layer.alibi_slopes.clear();
      for (float& slope : add("ALiBi has the wrong sign").layer.alibi_slopes) slope = -slope;
    }
    if (!layer_.sink_logits.empty()) {
      add("the sink logits are ignored").layer.sink_logits.clear();
      for (float& logit : add("the sink logit is counted twice").layer.sink_logits) {
        logit += std::numbers::ln2_v<float>;
      }
    }
  }

  /// Code may compute standard values from the head, and never read those that it is given.
  void add_head_terms() {
    for (const HeadTerm& row : head_terms()) {
      std::vector<float> usual = layer_.*row.field;
      for (int64_t head = 0; head < std::ssize(usual); ++head)
        usual[head] = static_cast<float>(row.usual(head, layer_.q_heads));
      if (!row.usual_is_standard || usual == layer_.*row.field) continue;
      add("the given " + row.term.name + " are ignored for the usual ones").layer.*row.field =
          usual;
    }
  }

  void add_head_maps() {
    const int64_t kv_heads = layer_.kv_heads;
    const auto add_map = [&](const char* fault, int64_t modulus) {
      Reading& reading = add(fault);
      reading.layer.kv_heads = layer_.q_heads;
      reading.distort = [modulus](SequenceData& data) {
        for (SequenceData::Reader* side : {&data.key, &data.value}) {
          *side = [read = *side, modulus](int64_t position, int64_t head, std::span<double> to) {
            read(position, head % modulus, to);
          };
        }
      };
    };
    if (kv_heads == 1) return;
    add_map("every query head reads KV head 0", 1);
    if (layer_.group() > 1) {
      add_map("query head h reads KV head h % kv_heads, not h / (q_heads / kv_heads)", kv_heads);
    }
  }

  /// Loops over whole tiles of channels, or over a fixed number of them, leave the last ones out.
  void add_channels() {
    const int64_t dim = layer_.head_dim;
    const auto power_below = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(dim - 1)));
    for (const int64_t used : std::set<int64_t>{64, 128, 256, power_below, dim / 2, dim / 8 * 8,
                                                dim / 16 * 16, dim / 32 * 32, dim - 1}) {
      if (used < 1 || used >= dim) continue;
      const auto cut = [used](SequenceData::Reader& read) {
        read = [whole = read, used](int64_t position, int64_t head, std::span<double> to) {
          whole(position, head, to);
          for (int64_t channel = used; channel < std::ssize(to); ++channel) to[channel] = 0;
        };
      };
      const std::string lost = used == dim - 1 ? fmt::format("channel {}", used)
                                               : fmt::format("channels {}..{}", used, dim - 1);
      add("q.k leaves out " + lost).distort = [cut](SequenceData& data) { cut(data.query); };
      if (layer_.v_dim <= used) continue;
      add("q.k and the values leave out " + lost).distort = [cut](SequenceData& data) {
        cut(data.query), cut(data.value);
      };
    }
  }

  void add_lse_forms() {
    const Conventions& declared = right_.conventions;
    const bool in_base_2 = declared.lse_base == 2;
    const std::string other_base =
        in_base_2 ? "lse is a natural log, not in base 2 as declared"
                  : "lse is in base 2, not the natural log (declare lse_base=2 if that is meant)";
    add(other_base).conventions.lse_base = in_base_2 ? std::numbers::e : 2;
    if (layer_.sink_logits.empty()) return;
    const std::string other_sink =
        declared.lse_has_sink
            ? "lse leaves out the sink logit (declare lse_has_sink=false if that is meant)"
            : "lse includes the sink logit, though it is declared not to";
    add(other_sink).conventions.lse_has_sink = !declared.lse_has_sink;
    Conventions& both = add(other_base + ", and " + other_sink).conventions;
    both.lse_base = in_base_2 ? std::numbers::e : 2;
    both.lse_has_sink = !declared.lse_has_sink;
  }

  void add_tensors() {
    if (item_.mask || item_.bias) {
      add("the mask or bias tensor is ignored").distort = [](SequenceData& data) {
        data.bias = {};
      };
    }
    if (item_.mask && !item_.bias) {
      add("the mask tensor is inverted: true hides its key").distort = [](SequenceData& data) {
        data.bias = [read = data.bias](int64_t position, int64_t head, int64_t key) {
          return read(position, head, key) == 0 ? -INFINITY : 0;
        };
      };
    }
  }

  void add_formats() {
    if (!layer_.converts_kv()) return;
    add("k and v are used as they came, and not as kv_dtype stores them").is_unconverted = true;
    if (layer_.k_scale == 1 && layer_.v_scale == 1) return;
    Reading& unscaled = add("k_scale and v_scale are ignored");
    unscaled.layer.spec.scale = layer_.scale() / layer_.k_scale;
    unscaled.distort = [scale = layer_.tensor_scale(Side::v)](SequenceData& data) {
      data.value = [read = data.value, scale](int64_t position, int64_t head,
                                              std::span<double> to) {
        read(position, head, to);
        for (double& value : to) value /= scale;
      };
    };
  }

  const Case& item_;
  const Reading& right_;
  const Layer& layer_;
  const Spec& spec_;
  std::vector<Reading> readings_;
};

}  // namespace

std::vector<Reading> misreadings(const Case& item, const Reading& right) {
  return Misreadings(item, right).all();
}

}  // namespace attnlab::conformance
