// Writes new keys and values into their pages, for every kernel.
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
  float scale;  // value = stored * scale
};

struct AppendArguments {
  const AppendedToken* tokens;
  const int32_t* page_table;
  int kv_heads;
  AppendedTensor k, v;
};

/// Block b takes token b.
using AppendFunction = void (*)(AppendArguments);

/// Its units have 16 or 2 bytes.
AppendFunction copying_append(int unit_bytes);
/// Its units are elements, which it divides by the scale and rounds to `kv_dtype`.
AppendFunction converting_append(attnlab_dtype dtype, attnlab_dtype kv_dtype);

class AppendPlan {
 public:
  explicit AppendPlan(const attnlab_problem& problem);
  void run(const attnlab_problem& problem, const attnlab_buffers& buffers) const;

 private:
  DeviceArray<AppendedToken> tokens_;
};

}  // namespace attnlab::cuda
