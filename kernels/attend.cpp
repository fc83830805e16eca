#include "kernels/attend.h"

#include "core/run/run_case.h"
#include "reference/expected.h"

namespace attnlab {

TensorFile attend(const Kernel& kernel, const Case& item, RunOptions options) {
  options.cache.filler = poison_for(kernel.info().origin);
  TensorFile file{.metadata = {{"kernel", kernel.info().name}}};
  if (kernel.info().name == "reference") {
    cache_for(item, options);  // bad options are refused all the same
    const Expected result = expect(item, Tolerance::none);
    const int64_t tokens = item.q.shape()[0];
    file.tensors["out"] = {DType::f64, {tokens, result.q_heads, result.v_dim}, result.out};
    file.tensors["lse"] = {DType::f64, {tokens, result.q_heads}, result.lse};
    return file;
  }
  Output output = run_case(kernel, item, options);
  file.tensors["out"] = std::move(output.out);
  if ((kernel.info().features & ATTNLAB_LSE) != 0) file.tensors["lse"] = std::move(output.lse);
  return file;
}

}  // namespace attnlab
