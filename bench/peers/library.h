// What each peer defines. plugin.cpp makes a plugin of it.
#pragma once

#include <vector>

#include "bench/peers/form.h"
#include "bench/peers/step.h"

namespace attnlab::peers {

struct Library {
  const char* name;
  std::string version;
  std::vector<Form> forms;  ///< the default first
  std::uint64_t features = 0;
  std::uint32_t dtypes = ATTNLAB_F32 | ATTNLAB_F16 | ATTNLAB_BF16;
  const char* kv_formats = nullptr;  ///< their rows must hold their own scales
};

Library library();

/// Does all that can be done ahead of time. The call writes the step's `out`. Throws Unsupported if
/// the library cannot run the step in that form.
Call prepare_call(const Step& step, Form form, int64_t block);

}  // namespace attnlab::peers
