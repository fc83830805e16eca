#include "scenarios/models/model.h"

#include <algorithm>

#include "core/support/integer.h"

namespace attnlab {

int64_t State::bytes(DType dtype) const {
  return checked_sum({checked_product({elements, size_of(dtype)}),
                      checked_product({floats, size_of(DType::f32)})});
}

int64_t Model::count(const LayerKind& kind, int64_t begin, int64_t end) const {
  return std::count_if(
      layers.begin() + begin, layers.begin() + std::min<int64_t>(end, std::ssize(layers)),
      [&](const ModelLayer& layer) { return kinds[layer.kind].name == kind.name; });
}

void Model::require_whole() const {
  if (!obstacle.empty()) throw BadInput("{}: {}", name, obstacle);
}

}  // namespace attnlab
