#pragma once

#include "check/run_check.h"

namespace attnlab::conformance {

/// A shell command that runs the request's kernel on a saved case, as it was run when it failed.
std::string replay_case_command(const CheckRequest& request, const std::string& kernel,
                                const Path& case_file, const Diagnosis& diagnosis);

/// One that runs a single entry of the same suite again.
std::string replay_entry_command(const CheckRequest& request, const std::string& kernel,
                                 const std::string& name);

}  // namespace attnlab::conformance
