// One way to read the axes of a dump's q, k and v, and the ways that it leaves for the rest.
#pragma once

#include "core/formats/safetensors.h"
#include "core/formats/tensor_axes.h"

namespace attnlab {

/// How to pack a tensor.
struct Packing {
  AxisView view;
  std::vector<int64_t> rows;
  int64_t width = view.width;
};

class DumpFrame {
 public:
  /// q, k and v have `order`, unless `given` has one for them. Throws BadInput if a rank differs.
  /// The file and `given` must outlive the frame.
  DumpFrame(const TensorFile& file, const AxisOrders& given, const std::string& order);

  bool heads_divide() const;
  /// Whether the shapes of all the inputs agree with this reading.
  bool fits() const;
  bool reads_like(const DumpFrame& other) const;
  /// Such as "8 heads, 2 x 16 queries and 2 x 64 keys".
  std::string describe() const;

  /// Those that fit the shape of out, lse or a term with a row for each query, with a case's own
  /// first.
  std::vector<Packing> packings_of(const std::string& name) const;

  /// For extra keys or values, which lie as the others do.
  Packing extra(const std::string& name) {
    return input(name, is_paged() ? "bshd" : k.view.order, "extra_lens");
  }

  /// For a paged cache, the batch of k and v counts its pages.
  std::string k_name, v_name;
  Packing q, k, v;

 private:
  Packing input(const std::string& name, const std::string& order, const char* lengths);
  bool is_paged() const { return k_name != "k"; }
  std::vector<int64_t> list(const char* name) const;
  std::vector<Packing> list_packings(const std::string& name) const;
  std::vector<std::string> orders_of(const std::string& name) const;

  const TensorFile* file_;
  const AxisOrders* given_;
  bool lengths_fit_ = true;
};

}  // namespace attnlab
