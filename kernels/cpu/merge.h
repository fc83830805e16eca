#pragma once

#include "core/run/problem.h"

namespace attnlab::cpu {

void merge_parts(const Merge& merge);

}  // namespace attnlab::cpu
