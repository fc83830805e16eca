#include "core/formats/dump_frame.h"

#include <algorithm>
#include <numeric>

#include "core/attention/terms.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

int64_t sum_of(const std::vector<int64_t>& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), int64_t{0},
                         [](int64_t sum, int64_t length) {
                           return checked_sum({sum, length});
                         });
}

}  // namespace

DumpFrame::DumpFrame(const TensorFile& file, const AxisOrders& given, const std::string& order)
    : k_name(file.tensors.contains("k") ? "k" : "k_cache"),
      v_name(file.tensors.contains("k") ? "v" : "v_cache"),
      file_(&file),
      given_(&given) {
  q = input("q", order, "q_lens");
  k = is_paged() ? input(k_name, "bshd", "") : input(k_name, order, "kv_lens");
  v = is_paged() ? input(v_name, "bshd", "") : input(v_name, order, "kv_lens");
}

Packing DumpFrame::input(const std::string& name, const std::string& order, const char* lengths) {
  const Shape& shape = file_->tensors.at(name).shape();
  const bool is_given = given_->contains(name);
  const auto view = view_as(shape, is_given ? given_->at(name) : order);
  if (!view) {
    throw BadInput("{} has shape {}, expected {}", name, format_shape(shape),
                   is_given ? "the axes " + given_->at(name) : "3 or 4 axes");
  }
  // An empty tensor's other axes may have any extent.
  const int64_t batch = view->batch.extent;
  require_range(("the batch of " + name).c_str(), batch, 0,
                std::max<int64_t>(file_->tensors.at(name).elements(), 1 << 20));
  const int64_t tokens = view->tokens.extent;
  const std::vector<int64_t> stated = list(lengths);
  const bool is_padded = view->has_batch() && std::ssize(stated) == batch &&
                         std::ranges::all_of(stated, [&](int64_t each) { return each <= tokens; });
  if (is_padded) return {*view, stated};
  lengths_fit_ = lengths_fit_ && (stated.empty() || (batch == 1 && sum_of(stated) == tokens));
  if (!stated.empty() && batch > 1) return {*view, {}};
  return {*view, std::vector<int64_t>(batch, tokens)};
}

/// Empty if the tensor is absent. A case refuses the values that are clamped here.
std::vector<int64_t> DumpFrame::list(const char* name) const {
  std::vector<int64_t> lengths;
  const auto found = file_->tensors.find(name);
  if (found == file_->tensors.end() || is_float(found->second.dtype())) return lengths;
  for (const double value : found->second.values())
    lengths.push_back(static_cast<int64_t>(std::clamp<double>(value, 0, max_position)));
  return lengths;
}

bool DumpFrame::heads_divide() const {
  return k.view.heads.extent > 0 && q.view.heads.extent % k.view.heads.extent == 0;
}

bool DumpFrame::fits() const {
  const auto has = [&](const auto& row) { return file_->tensors.contains(row.term.name); };
  const auto misfits_heads = [&](const HeadTerm& row) {
    return has(row) && file_->tensors.at(row.term.name).elements() != q.view.heads.extent;
  };
  const auto misfits_queries = [&](const QueryTerm& row) {
    return has(row) && row.form <= TermForm::list && packings_of(row.term.name).empty();
  };
  return heads_divide() && q.view.heads.extent <= max_heads && lengths_fit_ &&
         std::ranges::none_of(head_terms(), misfits_heads) &&
         std::ranges::none_of(query_terms(), misfits_queries);
}

bool DumpFrame::reads_like(const DumpFrame& other) const {
  return q.view.reads_like(other.q.view) && k.view.reads_like(other.k.view) &&
         v.view.reads_like(other.v.view);
}

std::string DumpFrame::describe() const {
  const auto tokens = [](const AxisView& view, const char* noun, const char* plural) {
    return (view.batch.extent == 1 ? "" : fmt::format("{} x ", view.batch.extent)) +
           counted(view.tokens.extent, noun, plural);
  };
  return fmt::format("{}, {} and {}", counted(q.view.heads.extent, "head"),
                     tokens(q.view, "query", "queries"),
                     is_paged() ? "pages of " + counted(k.view.tokens.extent, "key")
                                : tokens(k.view, "key", "keys"));
}

std::vector<std::string> DumpFrame::orders_of(const std::string& name) const {
  if (given_->contains(name)) return {given_->at(name)};
  if (name == "out") return {"shd", "hsd", "bshd", "bhsd"};
  if (name == "lse") return {"sh", "hs", "bsh", "bhs", "shd", "hsd", "bshd", "bhsd"};
  return {"qhk", "k", "qk", "bk", "hqk", "bqk", "bhqk"};
}

std::vector<Packing> DumpFrame::list_packings(const std::string& name) const {
  const Shape& shape = file_->tensors.at(name).shape();
  const bool is_given = given_->contains(name);
  std::vector<Packing> packings;
  for (const std::string& order :
       is_given ? std::vector{given_->at(name)}
                : std::vector<std::string>{"qhk", "qk", "hqk", "bqk", "bqhk", "bhqk"}) {
    const auto view =
        order.size() == shape.size() || is_given ? view_as(shape, order) : std::nullopt;
    if (!view) continue;
    const int64_t heads = view->heads.extent;
    if (heads != 1 && heads != k.view.heads.extent && heads != q.view.heads.extent) continue;
    if (view->batch.extent == q.view.batch.extent && view->tokens.extent == q.view.tokens.extent) {
      packings.push_back({*view, q.rows});
    } else if (view->batch.extent == 1 && view->tokens.extent == sum_of(q.rows)) {
      packings.push_back({*view, {view->tokens.extent}});
    }
  }
  return packings;
}

std::vector<Packing> DumpFrame::packings_of(const std::string& name) const {
  const bool is_result = name == "out" || name == "lse";
  if (!is_result && query_term(name).form == TermForm::list) return list_packings(name);
  const std::vector<int64_t> kv_lens =
      file_->tensors.contains("kv_lens") ? list("kv_lens") : k.rows;
  const int64_t longest = kv_lens.empty() ? 0 : std::ranges::max(kv_lens);
  const int64_t width = !is_result ? longest : name == "out" ? v.width : 1;
  const bool keys_are_padded = !is_result && !is_paged() && k.view.has_batch() && k.rows == kv_lens;
  const auto matches = [&](AxisView::Dimension own, AxisView::Dimension of_q) {
    return own.extent == of_q.extent || (!is_result && own.extent == 1);
  };

  Shape shape = file_->tensors.at(name).shape();
  std::vector<std::string> orders = orders_of(name);
  const int64_t heads = q.view.heads.extent;
  if (name == "out" && !shape.empty() && heads > 1 &&
      shape.back() == checked_product({heads, width})) {
    // The heads are joined, as they go into the output projection.
    shape.back() = heads;
    shape.push_back(width);
    if (!given_->contains(name)) orders = {"shd", "bshd"};
  }

  std::vector<Packing> packings;
  for (const std::string& order : orders) {
    if (order.size() != shape.size() && !given_->contains(name)) continue;
    const auto view = view_as(shape, order);
    if (!view || !matches(view->heads, q.view.heads)) continue;
    if (view->width != width && !(keys_are_padded && view->width == k.view.tokens.extent)) continue;
    if (matches(view->batch, q.view.batch) && matches(view->tokens, q.view.tokens)) {
      packings.push_back({*view, q.rows, width});
    } else if (view->batch.extent == 1 && view->tokens.extent == sum_of(q.rows)) {
      packings.push_back({*view, {view->tokens.extent}, width});
    }
  }
  return packings;
}

}  // namespace attnlab
