// What makes the tensors that choose a query's keys valid. Each function takes a case whose shapes
// agree, and throws BadInput with the place and the cause.
#pragma once

#include "core/attention/case.h"

namespace attnlab {

void validate_indices(const Case& item, const Tensor& indices);
void validate_extra_indices(const Case& item, const Tensor& indices);
void validate_parents(const Case& item, const Tensor& parents);
void validate_spans(const Case& item, const Tensor& spans);

}  // namespace attnlab
