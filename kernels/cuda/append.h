// Writes new keys and values into their pages, for both kernels.
#pragma once

#include "kernels/cuda/paged_view.h"
#include "kernels/cuda/runtime.h"

namespace attnlab::cuda {

struct AppendedToken {
  int64_t source;       // in k_new and v_new
  int64_t table_entry;  // holds its page
  int64_t slot;
};

/// K or V, with every length counted in the units that are copied.
struct AppendedTensor {
  const void* source;  // [appended tokens, kv_heads, width]
  PagedView cache;
  int width;
};

struct AppendArguments {
  const AppendedToken* tokens;
  const int32_t* page_table;
  int kv_heads;
  AppendedTensor k, v;
};

/// Block b copies token b, in units of 16 or 2 bytes.
void (*append_function(int unit_bytes))(AppendArguments);

class AppendPlan {
 public:
  explicit AppendPlan(const attnlab_problem& problem);
  void run(const attnlab_problem& problem, const attnlab_buffers& buffers) const;

 private:
  DeviceArray<AppendedToken> tokens_;
};

}  // namespace attnlab::cuda
