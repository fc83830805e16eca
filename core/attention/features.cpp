#include "core/attention/features.h"

#include <algorithm>
#include <map>

#include "core/attention/terms.h"

namespace attnlab {
namespace {

const std::map<Features, std::string>& names_by_bit() {
  static const std::map<Features, std::string> all = [] {
    // These follow from the shapes, or are promises of the kernel. The rest belong to terms.
    std::map<Features, std::string> names{{ATTNLAB_V_DIM, "v_dim"},
                                          {ATTNLAB_Q_OFFSET, "q_offset"},
                                          {ATTNLAB_EMPTY_ROWS, "empty_rows"},
                                          {ATTNLAB_BATCH_INVARIANT, "batch_invariant"},
                                          {ATTNLAB_LSE, "lse"}};
    for (const Term* term : all_terms()) {
      if (term->feature != 0) names.emplace(term->feature, term->feature_name);
    }
    return names;
  }();
  return all;
}

}  // namespace

Features known_features() {
  Features features = 0;
  for (const auto& [bit, name] : names_by_bit()) features |= bit;
  return features;
}

std::vector<std::string> feature_names(Features features) {
  std::vector<std::string> names;
  for (const auto& [bit, name] : names_by_bit()) {
    if ((features & bit) != 0) names.push_back(name);
  }
  return names;
}

Features parse_features(std::string_view list) {
  const auto& names = names_by_bit();
  Features features = 0;
  for (std::string name : split(list, ',')) {
    std::ranges::replace(name, '-', '_');
    const auto found = std::ranges::find(names, name, [](const auto& each) { return each.second; });
    if (found == names.end() && name != "all") {
      throw unknown_name("feature", name, feature_names(known_features()));
    }
    features |= name == "all" ? original_features : found->first;
  }
  return (features & ATTNLAB_LOOKAHEAD) != 0 ? features | ATTNLAB_NON_CAUSAL : features;
}

}  // namespace attnlab
