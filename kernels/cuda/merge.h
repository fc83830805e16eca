#pragma once

#include <attnlab/plugin.h>

namespace attnlab::cuda {

/// The C interface's merge, for every kernel.
attnlab_status merge_parts(const attnlab_merge* merge, attnlab_message* message);

}  // namespace attnlab::cuda
