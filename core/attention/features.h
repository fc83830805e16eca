// What a kernel must declare before it is given more than causal attention.
#pragma once

#include <attnlab/plugin.h>

#include <string>
#include <string_view>
#include <vector>

namespace attnlab {

/// A set of attnlab_feature bits.
using Features = std::uint64_t;

/// What users mean by "all". It never grows, so code that declares it claims no later feature.
inline constexpr Features original_features = (Features{ATTNLAB_LSE} << 1) - 1;

/// The terms that came after those. Code is given them only if it names them.
inline constexpr Features later_terms =
    ATTNLAB_LATENT | ATTNLAB_INDICES | ATTNLAB_EXTRA_KEYS | ATTNLAB_TREE | ATTNLAB_SPANS;

/// A cache format that a user describes. Each of named_formats() has one of the next bits. Plugins
/// declare formats by name, so these are no part of their interface.
inline constexpr Features custom_format = Features{1} << 40;
inline constexpr int named_format_count = 9;
inline constexpr Features format_features =
    (custom_format << (named_format_count + 1)) - custom_format;

/// Ways of handing over inputs that only Python's checks have. Their bits lie far above those of
/// the plugin interface.
inline constexpr Features strided_inputs = Features{1} << 62;
inline constexpr Features padded_steps = Features{1} << 63;

/// Every feature of the plugin interface. It grows with the table of terms, so no kernel may
/// declare it.
Features known_features();

/// Such as {"window", "softcap"}.
std::vector<std::string> feature_names(Features features);

/// The same as one text, in which "the cache formats" stands for all of those.
std::string describe_features(Features features);

/// A comma list of names, or "all". Throws BadInput.
Features parse_features(std::string_view list);

}  // namespace attnlab
