/* Attention over chosen keys, in float32: a latent cache, lists, extra keys, trees, spans and
 * quantised rows. It has no append, so attnlab fills the cache. */
#include <attnlab/plugin.h>
#include <math.h>
#include <string.h>

typedef struct cache_side {
  const void *rows, *scales;
  attnlab_strides strides, scale_strides;
} cache_side;

/* One query in one head, part of the way through its online softmax. */
typedef struct softmax_row {
  const attnlab_problem* problem;
  const float* q;
  float* out;
  int64_t kv_head;
  float top, total;
} softmax_row;

/* A slot is no address: pages and tokens have strides of their own. */
static int64_t offset_of(const softmax_row* row, attnlab_strides strides, int64_t slot) {
  const int64_t page_size = row->problem->page_size;
  return slot / page_size * strides.page + slot % page_size * strides.token +
         row->kv_head * strides.head;
}

static float channel(const softmax_row* row, const cache_side* side, int64_t slot, int64_t d) {
  const int64_t at = offset_of(row, side->strides, slot) + d;
  if (row->problem->kv_dtype != ATTNLAB_BYTES) return ((const float*)side->rows)[at];
  const void* scale = (const char*)side->scales + offset_of(row, side->scale_strides, slot);
  return *(const float*)scale * (float)((const int8_t*)side->rows)[at];
}

static void add_key(softmax_row* row, const attnlab_cache* cache, int64_t slot) {
  const attnlab_problem* problem = row->problem;
  const cache_side k = {cache->k, cache->k_scales, problem->k_strides, problem->k_scale_strides};
  const cache_side v = {cache->v, cache->v_scales, problem->v_strides, problem->v_scale_strides};
  float score = 0;
  for (int64_t d = 0; d < problem->head_dim; ++d) score += row->q[d] * channel(row, &k, slot, d);
  score *= problem->scale;
  const float top = fmaxf(row->top, score), shrink = expf(row->top - top),
              weight = expf(score - top);
  for (int64_t d = 0; d < problem->v_dim; ++d)
    row->out[d] = row->out[d] * shrink + weight * channel(row, &v, slot, d);
  row->total = row->total * shrink + weight;
  row->top = top;
}

/* `index` counts the step's rows of q. A query has one list, or one for each KV head or head. */
static void add_list(softmax_row* row, const attnlab_cache* cache, const int32_t* slots,
                     int64_t heads, int64_t width, int64_t index) {
  const int32_t* list = slots + index / (row->problem->q_heads / heads) * width;
  for (int64_t i = 0; i < width; ++i) {
    if (list[i] >= 0) add_key(row, cache, list[i]);
  }
}

static int sees(const attnlab_problem* problem, const attnlab_buffers* buffers, int64_t request,
                int64_t query, int64_t key) {
  const attnlab_sequence sequence = problem->sequences[request];
  if (buffers->parents != NULL && key >= sequence.q_offset) {
    while (query >= 0 && sequence.q_offset + query != key)
      query = buffers->parents[sequence.q_begin + query];
    return query >= 0;
  }
  const int64_t position = sequence.q_offset + query;
  for (int64_t i = 0; i < problem->span_count; ++i) {
    const int32_t* span = buffers->spans + 2 * (request * problem->span_count + i);
    if (span[0] <= position && position < span[1]) return key < span[1];
  }
  return key <= position;
}

static void attend_row(const attnlab_problem* problem, const attnlab_buffers* buffers,
                       int64_t request, int64_t query, int64_t head) {
  const attnlab_sequence sequence = problem->sequences[request];
  const int64_t index = (sequence.q_begin + query) * problem->q_heads + head;
  softmax_row row = {.problem = problem,
                     .q = (const float*)buffers->q + index * problem->head_dim,
                     .out = (float*)buffers->out + index * problem->v_dim,
                     .kv_head = head / (problem->q_heads / problem->kv_heads),
                     .top = -INFINITY};
  memset(row.out, 0, problem->v_dim * sizeof(float));

  /* The slots leave out what any other rule hides. */
  if (buffers->index_slots != NULL) {
    add_list(&row, &buffers->cache, buffers->index_slots, problem->index_heads,
             problem->index_width, index);
  } else {
    const int32_t* pages = buffers->page_table + request * problem->table_width;
    const int64_t size = problem->page_size;
    for (int64_t key = 0; key < sequence.kv_len; ++key) {
      if (sees(problem, buffers, request, query, key))
        add_key(&row, &buffers->cache, pages[key / size] * size + key % size);
    }
  }
  if (buffers->extra_slots != NULL) {
    add_list(&row, &buffers->extra, buffers->extra_slots, problem->extra_heads,
             problem->extra_width, index);
  }
  for (int64_t d = 0; d < problem->v_dim && row.total > 0; ++d) row.out[d] /= row.total;
  buffers->lse[index] = row.top + logf(row.total);
}

static attnlab_status attend(const attnlab_problem* problem, const attnlab_plan* plan,
                             const attnlab_buffers* buffers, attnlab_message* message) {
  (void)plan, (void)message;
  for (int64_t request = 0; request < problem->batch; ++request) {
    for (int64_t i = 0; i < problem->sequences[request].q_len * problem->q_heads; ++i)
      attend_row(problem, buffers, request, i / problem->q_heads, i % problem->q_heads);
  }
  return ATTNLAB_OK;
}

static attnlab_status plan(const attnlab_problem* problem, attnlab_plan* plan,
                           attnlab_message* message) {
  (void)plan;
  static const char reason[] = "listed takes lists of single keys";
  if (problem->index_block == 1) return ATTNLAB_OK;
  memcpy(message->text, reason, sizeof(reason));
  return ATTNLAB_UNSUPPORTED;
}

const attnlab_plugin* attnlab_plugin_entry(void) {
  static const attnlab_kernel kernel = {.size = sizeof(attnlab_kernel),
                                        .name = "listed",
                                        .summary = "one chosen key at a time",
                                        .dtypes = ATTNLAB_F32,
                                        .features = ATTNLAB_LSE | ATTNLAB_LATENT | ATTNLAB_INDICES |
                                                    ATTNLAB_EXTRA_KEYS | ATTNLAB_TREE |
                                                    ATTNLAB_SPANS,
                                        .plan = plan,
                                        .attend = attend,
                                        .kv_formats = "int8_per_token"};
  static const attnlab_kernel* const kernels[] = {&kernel, NULL};
  static const attnlab_plugin plugin = {.size = sizeof(attnlab_plugin),
                                        .abi_version = ATTNLAB_ABI_VERSION,
                                        .memory = ATTNLAB_HOST_MEMORY,
                                        .kernels = kernels};
  return &plugin;
}
