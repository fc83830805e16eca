// A complete attention problem with its data: what a case file holds.
#pragma once

#include "core/attention/token_source.h"
#include "core/support/tensor.h"

namespace attnlab {

struct Lengths {
  int64_t q_len = 0;
  int64_t kv_len = 0;
  int64_t q_offset = kv_len - q_len;  ///< the position of the first query
};

/// Sequences are laid end to end. Sequence i is request i.
struct Case {
  Layer layer;
  std::vector<Lengths> sequences;
  Tensor q;                             ///< [tokens, q_heads, head_dim]
  Tensor k;                             ///< [keys, kv_heads, head_dim]
  Tensor v;                             ///< [keys, kv_heads, v_dim]; unused in a latent layer
  std::optional<Tensor> mask;           ///< bool [tokens, 1 or q_heads, longest kv_len]
  std::optional<Tensor> bias;           ///< f32, likewise
  std::optional<Tensor> indices;        ///< int32 [tokens, 1 or kv_heads or q_heads, slots]
  std::optional<Tensor> parents;        ///< int32 [tokens, 1, 1]
  std::optional<Tensor> spans;          ///< int32 [sequences, spans, 2]
  std::optional<Tensor> extra_indices;  ///< like indices. With it come the next three.
  std::vector<int64_t> extra_lens;      ///< [sequences]
  Tensor extra_keys, extra_values;      ///< like k and v
  std::optional<Tensor> out;            ///< someone's results, to be judged
  std::optional<Tensor> lse;

  int64_t longest_kv_len() const;
  QueryExtents extents() const;
  Tensor& own(Side side) { return side == Side::k ? k : v; }
  const Tensor& own(Side side) const { return side == Side::k ? k : v; }
  Tensor& extra(Side side) { return side == Side::k ? extra_keys : extra_values; }
  const Tensor& extra(Side side) const { return side == Side::k ? extra_keys : extra_values; }
};

/// Checks that the layer, the lengths and the shapes agree. Throws BadInput.
void validate(const Case& item);

/// Of those checks, the ones on query_terms(). They need no q, k or v.
void validate_query_terms(const Case& item);

/// A case with standard normal q, k and v.
Case random_case(const Layer& layer, const std::vector<Lengths>& sequences, int64_t seed);

/// A case's data by request and position. The case must outlive it.
class CaseTokens final : public TokenSource {
 public:
  explicit CaseTokens(const Case& item);

  /// A query's row in q, out and lse.
  int64_t token(RequestId request, int64_t position) const;

  const std::byte* query(RequestId request, int64_t position) const override;
  const std::byte* key(RequestId request, int64_t position) const override;
  const std::byte* value(RequestId request, int64_t position) const override;
  QueryExtents extents(int64_t /*longest*/) const override { return case_.extents(); }
  const std::byte* term_row(const QueryTerm& row, Extent extent, RequestId request,
                            int64_t position) const override;
  Span drafts(RequestId request) const override;
  int64_t extra_len(RequestId request, int64_t kv_len) const override;
  const std::byte* extra_vectors(Side side, RequestId request, int64_t index) const override;

 private:
  const Case& case_;
  std::vector<int64_t> first_token_{0};
  std::vector<int64_t> first_key_{0};
  std::vector<int64_t> first_extra_{0};
};

}  // namespace attnlab
