// The ways in which a peer may be called. The race tries them all, as the tuning "form=NAME".
#pragma once

#include <array>

namespace attnlab::peers {

/// All but `whole` take a block of queries at a time, with only the keys that it sees.
enum class Form {
  folded,    ///< fused attention, with each KV head's query heads folded into the query axis
  grouped,   ///< fused attention, which is told of the groups of heads
  products,  ///< two matrix products and a softmax, on folded queries
  whole,     ///< an operator that takes the whole step, and appends to a cache of its own
};
constexpr auto choices(Form) { return std::array{"folded", "grouped", "products", "whole"}; }

}  // namespace attnlab::peers
