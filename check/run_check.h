// What the `check` command does, once its flags are parsed.
#pragma once

#include "check/check.h"
#include "core/formats/file.h"
#include "scenarios/axes.h"

namespace attnlab::conformance {

struct CheckRequest {
  Settings axes;
  Settings declarations;  ///< see conventions.h
  CheckOptions options;   ///< its scope's subject, poison and pins are filled in from the rest
  std::optional<Filler> poison;
  std::optional<int64_t> max_len;
  std::optional<Features> features;
  std::optional<int64_t> q_offset;         ///< for files
  std::optional<std::string> tensor_axes;  ///< for dumps; see core/formats/tensor_axes.h
  std::optional<Path> plugin;              ///< for the commands that replay failures
  /// In this process or, for a plugin, in a worker.
  std::function<std::unique_ptr<Subject>(const KernelChoice&)> open_kernel;
  Path save_folder = "attnlab-failures";
};

/// The suite on a kernel. The smallest case of each diagnosis is saved, with a command to replay
/// it.
Report check_kernel(const CheckRequest& request);

/// A case, or a folder of them. If the request names a kernel or a plugin, that computes the
/// results; otherwise they are in the files.
Report check_files(const Path& path, const CheckRequest& request);

/// Writes the suite as case files, and returns their count and size as text.
std::string export_suite(const Path& folder, const CheckRequest& request);

Report check_mask_file(const Path& path, const CheckRequest& request,
                       std::optional<bool> true_is_visible);

/// Writes a diagnosis' case into the folder, and returns its path.
Path save_case(const CheckResult& result, const Path& folder);

/// A shell command that runs the request's kernel on a saved case, as it was run when it failed.
std::string replay_case_command(const CheckRequest& request, const std::string& kernel,
                                const Path& case_file, const Diagnosis& diagnosis);

/// One that runs a single entry of the same suite again.
std::string replay_entry_command(const CheckRequest& request, const std::string& kernel,
                                 const std::string& name);

}  // namespace attnlab::conformance
