#pragma once

#include "core/problem.h"

namespace attnlab::cpu {

void merge_parts(const Merge& merge);

}  // namespace attnlab::cpu
