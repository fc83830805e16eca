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

/// Ways of handing over inputs that only Python's checks have. Their bits lie far above those of
/// the plugin interface.
inline constexpr Features strided_inputs = Features{1} << 62;
inline constexpr Features padded_steps = Features{1} << 63;

/// Every feature of the plugin interface. It grows with the table of terms, so no kernel may
/// declare it.
Features known_features();

/// Such as {"window", "softcap"}.
std::vector<std::string> feature_names(Features features);

/// A comma list of names, or "all". Throws BadInput.
Features parse_features(std::string_view list);

}  // namespace attnlab
