#pragma once

namespace attnlab {

extern const char* const build_version;
/// With "-dirty" if the tree had changes; "unknown" outside a git checkout.
extern const char* const build_commit;

}  // namespace attnlab
