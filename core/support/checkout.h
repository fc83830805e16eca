// ./run builds only the command before it starts it. The command has the rest built when it needs
// it.
#pragma once

#include <string>

namespace attnlab {

/// Whether ./run started this program, or a parent of it from the same build.
bool is_run_from_checkout();

/// Under ./run, brings a target of scripts/build up to date; otherwise does nothing. Throws
/// Unsupported if the build fails.
void build_in_checkout(const std::string& target);

/// Whether a build is under way in the checkout, which a child process may be waiting for.
bool checkout_is_building();

}  // namespace attnlab
