#include "core/support/option.h"

#include <limits>

#include "core/support/integer.h"

namespace attnlab {
namespace {

// In the order of the enums.
const std::vector<std::string> dtype_names{"f32", "f16", "bf16", "fp8"};
const std::vector<std::string> device_names{"cpu", "gpu", "emulator"};
const std::vector<std::string> cache_names{"paged", "contiguous", "rotating"};
const std::vector<std::string> layout_names{"nhd", "hnd", "fused", "layered", "custom"};
const std::vector<std::string> filler_names{"nan", "large", "zero"};

}  // namespace

void from_text(std::string_view text, int64_t& value) { value = parse_integer(text); }
void from_text(std::string_view text, double& value) { value = parse_real(text); }
void from_text(std::string_view text, bool& value) { value = parse_switch(text); }
void from_text(std::string_view text, std::string& value) { value = text; }
void from_text(std::string_view text, Tuning& value) { value = parse_tuning(std::string(text)); }

void from_text(std::string_view text, int& value) {
  const int64_t wide = parse_integer(text);
  require_range("the value", wide, std::numeric_limits<int>::min(),
                std::numeric_limits<int>::max());
  value = static_cast<int>(wide);
}

void from_text(std::string_view text, DType& value) {
  value = static_cast<DType>(parse_choice(text, dtype_names));
}

void from_text(std::string_view text, DeviceKind& value) {
  value = static_cast<DeviceKind>(parse_choice(text, device_names));
}

void from_text(std::string_view text, CacheKind& value) {
  value = static_cast<CacheKind>(parse_choice(text, cache_names));
}

void from_text(std::string_view text, Layout& value) {
  value = static_cast<Layout>(parse_choice(text, layout_names));
}

void from_text(std::string_view text, Filler& value) {
  value = static_cast<Filler>(parse_choice(text, filler_names));
}

void from_text(std::string_view text, Strides& value) {
  const std::vector<std::string> parts = split(text, ':');
  if (parts.size() != 3) throw BadInput("expected page:token:head, got '{}'", text);
  value = {parse_integer(parts[0]), parse_integer(parts[1]), parse_integer(parts[2])};
}

std::string to_text(int64_t value) { return std::to_string(value); }
std::string to_text(int value) { return std::to_string(value); }
std::string to_text(double value) { return fmt::format("{}", value); }
std::string to_text(bool value) { return value ? "true" : "false"; }
std::string to_text(const std::string& value) { return value; }
std::string to_text(DType value) { return std::string(name_of(value)); }
std::string to_text(DeviceKind value) { return device_names[static_cast<size_t>(value)]; }
std::string to_text(CacheKind value) { return cache_names[static_cast<size_t>(value)]; }
std::string to_text(Layout value) { return layout_names[static_cast<size_t>(value)]; }
std::string to_text(Filler value) { return filler_names.at(static_cast<size_t>(value)); }
std::string to_text(const Tuning& value) { return value.empty() ? "none" : format_tuning(value); }

std::string to_text(const Strides& value) {
  return fmt::format("{}:{}:{}", value.page, value.token, value.head);
}

const std::vector<Option<Layer>>& layer_options() {
  constexpr auto spec = &Layer::spec;
  static const std::vector<Option<Layer>> options{
      option("causal", "Hide keys after the query", spec, &Spec::causal),
      option("prefix", "Leading tokens that see each other both ways", spec, &Spec::prefix),
      option("window", "Keys in the sliding window, the query's own included", spec, &Spec::window),
      option("sink_tokens", "Leading keys that never leave the window", spec, &Spec::sink_tokens),
      option("lookahead", "Keys visible after the query; needs --no-causal", spec,
             &Spec::lookahead),
      option("local_block", "Queries see only their own block of this size", spec,
             &Spec::local_block),
      option("scale", "Factor on q.k; none means 1/sqrt(head_dim)", spec, &Spec::scale),
      option("softcap", "Scores become softcap * tanh(score / softcap)", spec, &Spec::softcap),
      option("kv_dtype", "The cache's dtype: f32, f16, bf16 or fp8; by default q's",
             &Layer::kv_dtype),
      option("k_scale", "A key is the stored value times this", &Layer::k_scale),
      option("v_scale", "A value is the stored value times this", &Layer::v_scale),
  };
  return options;
}

}  // namespace attnlab
