/* The C interface through which attnlab drives a kernel in a shared library.
 *
 * A plugin exports one function, attnlab_plugin_entry. Strides and offsets count elements.
 * docs/semantics.md defines the attention that is computed.
 *
 * A struct that starts with `size` only ever grows at its end. Whoever fills it sets `size` to the
 * sizeof that it was compiled with. Its reader takes the fields past `size` as zero, and ignores
 * fields that it does not know. So a plugin keeps working with later releases. */
#ifndef ATTNLAB_PLUGIN_H
#define ATTNLAB_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ATTNLAB_ABI_VERSION 1

typedef enum attnlab_status {
  ATTNLAB_OK = 0,
  ATTNLAB_UNSUPPORTED = 1, /* the problem is skipped */
  ATTNLAB_FAILED = 2
} attnlab_status;

/* Where a function that does not return ATTNLAB_OK writes the reason, as a C string. */
typedef struct attnlab_message {
  char text[1024];
} attnlab_message;

/* Each is a bit, so that a kernel can declare a set. */
typedef enum attnlab_dtype {
  ATTNLAB_F32 = 1 << 0,
  ATTNLAB_F16 = 1 << 1,
  ATTNLAB_BF16 = 1 << 2,
  /* The rest are for caches only. */
  ATTNLAB_FP8 = 1 << 3, /* e4m3fn */
  ATTNLAB_FP8_E5M2 = 1 << 4,
  ATTNLAB_BYTES = 1 << 5 /* codes and scales, as attnlab_problem.kv_format says */
} attnlab_dtype;

/* Every kernel handles causal masks, any scale, grouped heads, ragged batches and
 * q_len <= kv_len. It is given the rest only if it declares them. */
typedef enum attnlab_feature {
  ATTNLAB_WINDOW = 1 << 0,
  ATTNLAB_SINK_TOKENS = 1 << 1,
  ATTNLAB_NON_CAUSAL = 1 << 2,
  ATTNLAB_PREFIX = 1 << 3,
  ATTNLAB_LOOKAHEAD = 1 << 4,
  ATTNLAB_LOCAL_BLOCK = 1 << 5,
  ATTNLAB_SOFTCAP = 1 << 6,
  ATTNLAB_ALIBI = 1 << 7,
  ATTNLAB_SINK_LOGITS = 1 << 8,
  ATTNLAB_MASK = 1 << 9,
  ATTNLAB_BIAS = 1 << 10,
  ATTNLAB_V_DIM = 1 << 11,           /* v_dim != head_dim */
  ATTNLAB_Q_OFFSET = 1 << 12,        /* q_offset != kv_len - q_len */
  ATTNLAB_EMPTY_ROWS = 1 << 13,      /* queries outside the keys, which may see nothing */
  ATTNLAB_KV_DTYPE = 1 << 14,        /* kv_dtype != dtype, or a scale other than 1 */
  ATTNLAB_BATCH_INVARIANT = 1 << 15, /* a request's bits do not depend on its batch */
  ATTNLAB_LSE = 1 << 16,             /* attend writes lse */
  ATTNLAB_LATENT = 1 << 17,          /* V is the first v_dim channels of K */
  ATTNLAB_INDICES = 1 << 18,         /* a query sees only the keys on its list */
  ATTNLAB_EXTRA_KEYS = 1 << 19,      /* a second cache, with lists of its own */
  ATTNLAB_TREE = 1 << 20,            /* a request's queries form a tree of drafts */
  ATTNLAB_SPANS = 1 << 21            /* ranges whose tokens see each other both ways */
} attnlab_feature;

/* One request's part in a step. Either count may be 0. This struct never grows. */
typedef struct attnlab_sequence {
  int64_t q_begin; /* its first token in q, out, lse, mask and bias */
  int64_t q_len;
  int64_t q_offset;     /* the position of its first query */
  int64_t kv_len;       /* its keys, those appended in this step included */
  int64_t append_begin; /* its first token in k_new and v_new */
  int64_t append_len;   /* these go to positions kv_len - append_len ... kv_len - 1 */
} attnlab_sequence;

/* Element (p, t, h, d) is at p * page + t * token + h * head + d. This struct never grows. */
typedef struct attnlab_strides {
  int64_t page, token, head;
} attnlab_strides;

/* The arrays of a cache. Under ATTNLAB_LATENT, V's are K's. Scales and biases are NULL unless the
 * format has them, and may lie between the codes. This struct never grows. */
typedef struct attnlab_cache {
  void *k, *v;
  void *k_scales, *v_scales; /* those of the first group of page 0, token 0 and head 0 */
  void *k_biases, *v_biases;
} attnlab_cache;

/* Everything about a step but its data. All of it is in host memory. */
typedef struct attnlab_problem {
  size_t size;
  uint64_t features;      /* the attnlab_feature bits that this problem needs */
  attnlab_dtype dtype;    /* q, k_new, v_new, out */
  attnlab_dtype kv_dtype; /* the cache */
  int32_t q_heads, kv_heads, head_dim, v_dim;

  int32_t causal;
  int64_t prefix;      /* 0: none */
  int64_t window;      /* counts the query's own token; 0: none */
  int64_t sink_tokens; /* 0: none */
  int64_t lookahead;   /* -1: none */
  int64_t local_block; /* 0: none */
  float scale;
  float softcap; /* 0: none */

  int64_t page_size;
  attnlab_strides k_strides, v_strides;
  float k_scale, v_scale; /* value = stored * scale */

  int64_t batch;
  const attnlab_sequence* sequences; /* [batch], in the order of their tokens */
  int64_t table_width;               /* entries in a row of page_table */
  int64_t mask_heads, bias_heads;    /* 1 or q_heads; 0: none */
  int64_t mask_width;                /* keys in a row of mask and bias */

  int32_t threads;
  const char* tuning; /* the kernel's own options, "name=value;name=value"; "" if none */

  const char* kv_format;                            /* the cache's kv_dtype by name, as "q8_0" */
  attnlab_strides k_scale_strides, v_scale_strides; /* in bytes; of the biases too */
  int64_t latent;
  int64_t index_heads, index_width; /* 1, kv_heads or q_heads, and a list's entries; 0: none */
  int64_t index_block;              /* keys that an entry of indices names */
  int64_t extra_heads, extra_width; /* likewise, of extra_indices */
  int64_t extra_table_width;        /* entries in a row of extra_page_table */
  int64_t span_count;               /* of each request; 0: none */
} attnlab_problem;

/* A step's data, in the memory of the kernel's device. Pointers are aligned to 16 bytes; those of
 * the cache only if all its strides and dims are multiples of 16 bytes. */
typedef struct attnlab_buffers {
  size_t size;
  const attnlab_sequence* sequences; /* [batch] */
  const int32_t* page_table;         /* [batch, table_width]; every entry is a readable page */
  void* k_cache;
  void* v_cache;
  const void* k_new;         /* [appended tokens, kv_heads, head_dim] */
  const void* v_new;         /* [appended tokens, kv_heads, v_dim]; NULL if latent */
  const void* q;             /* [tokens, q_heads, head_dim] */
  const uint8_t* mask;       /* [tokens, mask_heads, mask_width], 0 hides; or NULL */
  const float* bias;         /* [tokens, bias_heads, mask_width] or NULL */
  const float* alibi_slopes; /* [q_heads] or NULL */
  const float* sink_logits;  /* [q_heads] or NULL */
  void* out;                 /* [tokens, q_heads, v_dim] */
  float* lse;                /* [tokens, q_heads] */
  void* workspace;           /* attnlab_plan.workspace_bytes, with any contents */
  void* stream;              /* a cudaStream_t; NULL on the CPU */

  attnlab_cache cache;    /* its k and v are k_cache and v_cache */
  const int32_t* indices; /* [tokens, index_heads, index_width], -1 pads; or NULL */
  /* The same entries as page * page_size + token, with -1 also where another rule on positions
   * hides the key. NULL unless index_block is 1. */
  const int32_t* index_slots;
  const int32_t* parents;          /* [tokens]: among the request's queries, or -1; or NULL */
  const int32_t* spans;            /* [batch, span_count, 2]: first key and end; or NULL */
  attnlab_cache extra;             /* with the strides of the first, and already filled */
  const int32_t* extra_page_table; /* [batch, extra_table_width] */
  const int32_t* extra_indices;    /* [tokens, extra_heads, extra_width], -1 pads; or NULL */
  const int32_t* extra_slots;      /* the same entries as page * page_size + token */
} attnlab_buffers;

/* Joins results over disjoint sets of keys into the result over their union. */
typedef struct attnlab_merge {
  size_t size;
  attnlab_dtype dtype; /* part_out, out */
  int32_t v_dim;
  int64_t parts, rows;
  const void* part_out;  /* [parts, rows, v_dim] */
  const float* part_lse; /* [parts, rows]; -inf where a part saw nothing */
  void* out;             /* [rows, v_dim] */
  float* lse;            /* [rows] */
  void* stream;
} attnlab_merge;

/* Zeroed, apart from `size`, when it reaches the kernel. */
typedef struct attnlab_plan {
  size_t size;
  size_t workspace_bytes;
  void* state;      /* the kernel's own */
  char variant[64]; /* names the code path that attend will take */
} attnlab_plan;

/* Only attend is required. plan may allocate; append, attend and merge only queue work on the
 * stream, and may be called again on the same arguments. */
typedef struct attnlab_kernel {
  size_t size;
  const char* name;
  const char* summary;
  uint32_t dtypes;   /* attnlab_dtype bits */
  uint64_t features; /* attnlab_feature bits */
  attnlab_status (*plan)(const attnlab_problem*, attnlab_plan*, attnlab_message*);
  void (*release)(attnlab_plan*); /* called once for each plan that succeeded */
  attnlab_status (*append)(const attnlab_problem*, const attnlab_plan*, const attnlab_buffers*,
                           attnlab_message*);
  attnlab_status (*attend)(const attnlab_problem*, const attnlab_plan*, const attnlab_buffers*,
                           attnlab_message*);
  attnlab_status (*merge)(const attnlab_merge*, attnlab_message*);
  /* Called once for a plan, after append and before attend, and never timed. It may copy the step's
   * data into a layout of the kernel's own, in the workspace or in the plan's state. */
  attnlab_status (*prepare)(const attnlab_problem*, const attnlab_plan*, const attnlab_buffers*,
                            attnlab_message*);
  /* The formats that it takes beyond those of ATTNLAB_KV_DTYPE, as "q8_0,q4_0"; or NULL. With
   * "custom" it is also given those that a user describes. */
  const char* kv_formats;
} attnlab_kernel;

typedef enum attnlab_memory { ATTNLAB_HOST_MEMORY = 0, ATTNLAB_CUDA_MEMORY = 1 } attnlab_memory;

typedef struct attnlab_plugin {
  size_t size;
  uint32_t abi_version; /* ATTNLAB_ABI_VERSION */
  attnlab_memory memory;
  const attnlab_kernel* const* kernels; /* ends with NULL */
  const struct attnlab_device* device;  /* NULL; set by attnlab's own modules alone */
} attnlab_plugin;

__attribute__((visibility("default"))) const attnlab_plugin* attnlab_plugin_entry(void);

#ifdef __cplusplus
}
#endif

#endif
