/* Sliding-window attention on a paged cache, in float32 and as plainly as it can be put. */
#include <attnlab/plugin.h>
#include <math.h>
#include <string.h>

/* One head's vector of one key. K and V have strides of their own. */
static float* cached(const attnlab_problem* problem, const int32_t* pages, void* base,
                     attnlab_strides strides, int64_t key, int64_t head) {
  return (float*)base + pages[key / problem->page_size] * strides.page +
         key % problem->page_size * strides.token + head * strides.head;
}

static attnlab_status append(const attnlab_problem* problem, const attnlab_plan* plan,
                             const attnlab_buffers* buffers, attnlab_message* message) {
  (void)plan, (void)message;
  const int64_t dim = problem->head_dim;
  for (int64_t request = 0; request < problem->batch; ++request) {
    const attnlab_sequence sequence = problem->sequences[request];
    const int32_t* pages = buffers->page_table + request * problem->table_width;
    for (int64_t i = 0; i < sequence.append_len; ++i) {
      const int64_t key = sequence.kv_len - sequence.append_len + i;
      for (int64_t head = 0; head < problem->kv_heads; ++head) {
        const int64_t from = ((sequence.append_begin + i) * problem->kv_heads + head) * dim;
        memcpy(cached(problem, pages, buffers->k_cache, problem->k_strides, key, head),
               (const float*)buffers->k_new + from, dim * sizeof(float));
        memcpy(cached(problem, pages, buffers->v_cache, problem->v_strides, key, head),
               (const float*)buffers->v_new + from, dim * sizeof(float));
      }
    }
  }
  return ATTNLAB_OK;
}

/* One query in one head, by an online softmax. */
static void attend_row(const attnlab_problem* problem, const attnlab_buffers* buffers,
                       const int32_t* pages, int64_t position, int64_t row) {
  const int64_t dim = problem->head_dim;
  const int64_t kv_head = row % problem->q_heads / (problem->q_heads / problem->kv_heads);
  const float* q = (const float*)buffers->q + row * dim;
  float* out = (float*)buffers->out + row * dim;
  /* The window counts the query's own token. Leave out the + 1, and see what check says. */
  const int64_t first = problem->window > 0 ? position - problem->window + 1 : 0;

  float top = -INFINITY, total = 0;
  memset(out, 0, dim * sizeof(float));
  for (int64_t key = first > 0 ? first : 0; key <= position; ++key) {
    const float* k = cached(problem, pages, buffers->k_cache, problem->k_strides, key, kv_head);
    const float* v = cached(problem, pages, buffers->v_cache, problem->v_strides, key, kv_head);
    float score = 0;
    for (int64_t d = 0; d < dim; ++d) score += q[d] * k[d];
    score *= problem->scale;
    const float new_top = fmaxf(top, score), shrink = expf(top - new_top),
                weight = expf(score - new_top);
    for (int64_t d = 0; d < dim; ++d) out[d] = out[d] * shrink + weight * v[d];
    total = total * shrink + weight;
    top = new_top;
  }
  for (int64_t d = 0; d < dim; ++d) out[d] /= total;
  buffers->lse[row] = top + logf(total);
}

static attnlab_status attend(const attnlab_problem* problem, const attnlab_plan* plan,
                             const attnlab_buffers* buffers, attnlab_message* message) {
  (void)plan, (void)message;
  for (int64_t request = 0; request < problem->batch; ++request) {
    const attnlab_sequence sequence = problem->sequences[request];
    for (int64_t row = 0; row < sequence.q_len * problem->q_heads; ++row) {
      attend_row(problem, buffers, buffers->page_table + request * problem->table_width,
                 sequence.q_offset + row / problem->q_heads,
                 sequence.q_begin * problem->q_heads + row);
    }
  }
  return ATTNLAB_OK;
}

const attnlab_plugin* attnlab_plugin_entry(void) {
  static const attnlab_kernel kernel = {.size = sizeof(attnlab_kernel),
                                        .name = "plain",
                                        .summary = "one row at a time",
                                        .dtypes = ATTNLAB_F32,
                                        .features = ATTNLAB_WINDOW | ATTNLAB_LSE,
                                        .append = append,
                                        .attend = attend};
  static const attnlab_kernel* const kernels[] = {&kernel, NULL};
  static const attnlab_plugin plugin = {.size = sizeof(attnlab_plugin),
                                        .abi_version = ATTNLAB_ABI_VERSION,
                                        .memory = ATTNLAB_HOST_MEMORY,
                                        .kernels = kernels};
  return &plugin;
}
