// Layers that keep a state of fixed size in place of keys and values: a float32 matrix, and the
// last inputs of a short convolution. Which design a config has follows from its keys.
#include "core/support/integer.h"
#include "scenarios/models/readers.h"

namespace attnlab {
namespace {

struct Recurrence {
  int64_t channels = 0;  ///< of the convolution
  int64_t taps = 0;
  int64_t matrix = 0;  ///< elements
  int64_t output = 0;  ///< the width of the output, and of its gate
};

/// A matrix of key by value for each value head, as in Qwen3.5 and Kimi.
std::optional<Recurrence> delta_rule(Config& config) {
  const auto heads = config.count({"linear_num_heads", "linear_attn_config.num_heads"});
  const auto dim = config.count({"linear_head_dim", "linear_attn_config.head_dim"});
  const auto size = [&](const char* key, std::optional<int64_t> otherwise) {
    return config.count({key}).value_or(otherwise.value_or(0));
  };
  const int64_t key_dim = size("linear_key_head_dim", dim);
  const int64_t keys = checked_product({size("linear_num_key_heads", heads), key_dim});
  const int64_t values =
      checked_product({size("linear_num_value_heads", heads), size("linear_value_head_dim", dim)});
  if (keys == 0 || values == 0) return std::nullopt;
  const auto taps = config.count({"linear_conv_kernel_dim", "short_conv_kernel_size",
                                  "linear_attn_config.short_conv_kernel_size"});
  if (!taps) return std::nullopt;
  return Recurrence{checked_sum({keys, keys, values}), *taps, checked_product({key_dim, values}),
                    values};
}

std::optional<Recurrence> mamba(Config& config, int64_t hidden) {
  const auto state = config.count({"mamba_d_state", "ssm_state_size"});
  const auto taps = config.count({"mamba_d_conv", "conv_kernel"});
  if (!state || !taps) return std::nullopt;
  const auto heads = config.count({"mamba_n_heads", "mamba_num_heads"});
  const auto dim = config.count({"mamba_d_head", "mamba_head_dim"});
  const int64_t expansion = config.count({"mamba_expand", "expand"}).value_or(0);
  const int64_t width = config.count({"mamba_d_ssm"})
                            .value_or(heads && dim ? checked_product({*heads, *dim})
                                                   : checked_product({expansion, hidden}));
  if (width == 0) return std::nullopt;
  // Mamba 2, which has groups, also convolves each group's input and output vectors.
  const int64_t groups = config.count({"mamba_n_groups", "n_groups"}).value_or(0);
  return Recurrence{checked_sum({width, checked_product({2, groups, *state})}), *taps,
                    checked_product({width, *state}), width};
}

std::optional<Recurrence> convolution(Config& config, int64_t hidden) {
  const auto taps = config.count({"conv_L_cache"});
  if (!taps) return std::nullopt;
  const int64_t channels = config.count({"conv_dim", "conv_dim_out"}).value_or(hidden);
  return Recurrence{channels, *taps, 0, channels};
}

}  // namespace

LayerKind recurrent_kind(Config& config) {
  const int64_t hidden = hidden_size_of(config).value_or(0);
  std::optional<Recurrence> found = delta_rule(config);
  if (!found) found = mamba(config, hidden);
  if (!found) found = convolution(config, hidden);
  if (!found) config.doubt("the state of the linear_attention layers");
  const Recurrence design = found.value_or(Recurrence{});
  return {.name = "recurrent",
          .state = {checked_product({design.channels, design.taps}), design.matrix},
          .parameters = checked_product(
              {hidden, checked_sum({design.channels, design.output, design.output})})};
}

}  // namespace attnlab
