// Cases as other programs save them: with other axes, and among other tensors.
// docs/case-files.md gives the rules.
#pragma once

#include "core/formats/case_file.h"

namespace attnlab {

struct Dump {
  Case item;
  std::vector<std::string> notes;  ///< for the user: what was ignored, and how axes were read
  /// It was read with a case's axes, but nothing in it rules out the order hsd.
  bool may_have_heads_first = false;
};

inline constexpr auto axes_help =
    "A dump's order of axes where its shapes allow several, such as bhsd or bhsd,out=bshd";
/// As the metadata `axes` states a case's own order of out and lse.
inline constexpr auto axes_of_results = "out=shd,lse=sh";

/// Besides what to_case takes, `overrides` may have "axes", and a "dtype" to round the inputs to.
/// Throws BadInput, also where the file could mean two things.
Dump to_dump(TensorFile file, const LayerSettings& overrides = {});

/// `results` is a second file, with out and maybe lse, for a dump that has no out.
Dump read_dump(const Path& path, const LayerSettings& overrides = {},
               const std::optional<Path>& results = std::nullopt);

}  // namespace attnlab
