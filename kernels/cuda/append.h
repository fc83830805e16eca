// Writes new keys and values into their pages, for every kernel.
#pragma once

#include "kernels/cuda/paged_view.h"
#include "kernels/cuda/runtime.h"

namespace attnlab::cuda {

struct AppendedToken {
  int64_t source;       // in k_new and v_new
  int64_t table_entry;  // the index of its page in page_table
  int64_t slot;         // within that page
};

/// K or V. Its width and strides count units: what one thread moves at a time.
struct AppendedSide {
  const void* source;  // [appended tokens, kv_heads, width]
  PagedView cache;
  int width;
  float scale;  // value = stored * scale
};

struct AppendArguments {
  const AppendedToken* tokens;
  const int32_t* page_table;
  int kv_heads;
  AppendedSide k, v;
};

/// Block b takes token b.
using AppendFunction = void (*)(AppendArguments);

/// Copies units of 16 or 2 bytes.
AppendFunction copying_append(int unit_bytes);
/// Takes single elements as its units, divides them by the scale and rounds them to `kv_dtype`.
AppendFunction converting_append(attnlab_dtype dtype, attnlab_dtype kv_dtype);

class AppendPlan {
 public:
  explicit AppendPlan(const attnlab_problem& problem);
  void run(const attnlab_problem& problem, const attnlab_buffers& buffers) const;

 private:
  DeviceArray<AppendedToken> tokens_;
};

}  // namespace attnlab::cuda
