#pragma once

#include <stdexcept>
#include <string>

#include "emulator/probe/forms.h"

namespace attnlab::probe {

struct NoDevice : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Run {
  std::string device;
  /// In the order of `all_forms()`; empty for a form that the device lacks.
  std::vector<Results> results;
  /// If not empty, the form that faulted and how. `results` ends before it.
  std::string fault;
};

/// On whichever CUDA runtime the program is linked to.
Run run_all_forms();

}  // namespace attnlab::probe
