// `wgmma` and `setmaxnreg`.
//
// A product is computed when the last of its four warps has issued it. Its registers and its shared
// memory then count as in use until the wait for its group, so that whatever would differ under a
// later completion is a fault.
#include <fmt/format.h>

#include <deque>

#include "emulator/instructions/family.h"
#include "emulator/instructions/matrix_descriptor.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

struct ProductFactor {
  /// Unused if `fragment` is set: A may come from four registers instead of shared memory.
  Register descriptor;
  std::vector<Register> fragment;
  bool negated = false, transposed = false;
};

struct ProductForm {
  ProductTypes types;
  TileProduct tile{types, 2};
  uint32_t columns;
  std::vector<Register> d;
  ProductFactor a, b;
  Predicate keeps_d;
};

struct PendingProduct {
  uint32_t group;
  Completion completion;
};
using PendingProducts = std::deque<PendingProduct>;

uint64_t common_descriptor(std::span<Warp> warps, Register place) {
  const uint64_t descriptor = warps[0].get(place, 0);
  for (Warp& warp : warps) {
    const uint64_t* row = warp.row<uint64_t>(place);
    const auto lane =
        int(std::find_if(row, row + warp_size, [&](uint64_t each) { return each != descriptor; }) -
            row);
    if (lane < warp_size)
      warp.fail(FaultKind::illegal_operand, lane, "a warpgroup disagrees on a matrix descriptor");
  }
  return descriptor;
}

/// Reads 8 rows and half of k into the form of a register, as `ldmatrix` would.
class CoreReader {
 public:
  CoreReader(std::span<Warp> warps, const ProductFactor& factor)
      : transposed_(factor.transposed),
        matrix_(common_descriptor(warps, factor.descriptor), factor.transposed) {}

  const uint32_t* read(AsyncAccess& access, uint32_t group, uint32_t half) {
    uint32_t* words = cores_[group % 2 * 2 + half].data();
    access.read_lines(matrix_.core(group, half), words);
    if (transposed_) transpose_matrix(words);
    return words;
  }

 private:
  bool transposed_;
  MatrixDescriptor matrix_;
  alignas(64) std::array<PerLane<uint32_t>, 4> cores_;
};

/// Each warp has its own 16 rows of A and of D.
void prepare_rows(Warp& warp, const ProductForm& form, CoreReader* reader, Completion completion,
                  WideFactor& a) {
  RegisterWatch& registers = warp.register_watch();
  for (const Register place : form.a.fragment) registers.lend(warp, place, 0);
  for (const Register place : form.d) registers.lend(warp, place, form.columns);
  warp.state<PendingProducts>().push_back({registers.open_group(), completion});

  AsyncAccess own_rows({&warp, 1}, 0, completion);
  Fragment fragment;
  for (uint32_t index = 0; index < 4; ++index) {
    const uint32_t group = warp.index() % warpgroup_warps * 2 + index % 2;
    fragment[index] = reader != nullptr ? reader->read(own_rows, group, index / 2)
                                        : warp.row(form.a.fragment[index]);
  }
  form.tile.widen_a(fragment, a);
  if (form.a.negated != form.b.negated) form.tile.negate_a(a);

  const LaneMask cleared = ~warp.where(form.keeps_d);
  for (const Register place : std::span(form.d).first(cleared != 0 ? form.d.size() : 0)) {
    if (cleared == all_lanes) std::fill_n(warp.row(place), warp_size, 0);
    for (const int lane : Lanes(cleared == all_lanes ? 0 : cleared)) warp.row(place)[lane] = 0;
  }
}

void issue_product(std::span<Warp> warps, const ProductForm& form) {
  Cluster& cluster = warps[0].cluster();
  const Completion completion = cluster.ordering().new_completion();
  std::optional<CoreReader> a_reader;
  if (form.a.fragment.empty()) a_reader.emplace(warps, form.a);
  std::array<WideFactor, warpgroup_warps> a;
  for (int index = 0; index < warpgroup_warps; ++index)
    prepare_rows(warps[index], form, a_reader ? &*a_reader : nullptr, completion, a[index]);

  CoreReader b_reader(warps, form.b);
  AsyncAccess all_rows(warps, 0, completion);
  const size_t per_tile = form.types.accumulators();
  for (uint32_t group = 0; group < form.columns / 8; ++group) {
    WideFactor b;
    form.tile.widen_b({b_reader.read(all_rows, group, 0), b_reader.read(all_rows, group, 1)}, b);
    for (int index = 0; index < warpgroup_warps; ++index) {
      Sums d{};
      for (size_t part = 0; part < per_tile; ++part)
        d[part] = warps[index].row(form.d[group * per_tile + part]);
      form.tile.multiply_add(a[index], b, {d[0], d[1], d[2], d[3]}, d);
    }
  }
  cluster.counters().mma_instructions += warpgroup_warps * form.columns / 8;
}

uint32_t take_product_columns(Decoder& decoder, Type type) {
  const uint32_t depth = 32 / byte_size(type);
  for (uint32_t columns = 8; columns <= 256; columns += 8) {
    if (decoder.take(fmt::format("m64n{}k{}", columns, depth))) return columns;
  }
  decoder.refuse("unsupported shape for this type");
}

/// Operand `index` must be the literal `no` or `yes`. Returns whether it is `yes`.
bool take_flag(Decoder& decoder, size_t index, int64_t no, int64_t yes) {
  const auto value = int64_t(decoder.integer(index));
  if (value != no && value != yes) {
    decoder.refuse(fmt::format("operand {} must be {} or {}", index + 1, no, yes));
  }
  return value == yes;
}

Execute decode_product(Decoder& decoder) {
  decoder.take_all({"sync", "aligned"});
  decoder.flow().ends_basic_block = true;
  ProductForm product{.types = take_product_types(decoder)};
  ProductFactor &a = product.a, &b = product.b;
  product.columns = take_product_columns(decoder, product.types.a);

  product.d = decoder.lent_registers(0, product.columns / 8 * product.types.accumulators());
  if (decoder.operand(1).kind == Operand::Kind::list) {
    a.fragment = decoder.lent_registers(1, 4);
  } else {
    a.descriptor = decoder.source(1, Type::b64);
  }
  b.descriptor = decoder.source(2, Type::b64);
  product.keeps_d = decoder.predicate(3);
  if (product.types.d != Type::s32) {
    a.negated = take_flag(decoder, 4, 1, -1);
    b.negated = take_flag(decoder, 5, 1, -1);
  }
  if (byte_size(product.types.a) == 2) {
    if (a.fragment.empty()) a.transposed = take_flag(decoder, 6, 0, 1);
    b.transposed = take_flag(decoder, a.fragment.empty() ? 7 : 6, 0, 1);
  }
  return [product](Warp& warp) {
    const std::span<Warp> warps = warp.block().warpgroups.meet(warp);
    if (!warps.empty()) issue_product(warps, product);
  };
}

template <void (RegisterWatch::*action)()>
Execute decode_fence_or_commit(Decoder& decoder) {
  decoder.take_all({"sync", "aligned"});
  return [](Warp& warp) {
    if (!warp.meet_whole_warp()) return;
    warp.block().warpgroups.pass(warp);
    (warp.register_watch().*action)();
  };
}

Execute decode_product_wait(Decoder& decoder) {
  decoder.take_all({"sync", "aligned"});
  return [groups_left = decoder.integer(0)](Warp& warp) {
    if (!warp.meet_whole_warp()) return;
    warp.block().warpgroups.pass(warp);
    warp.register_watch().wait(groups_left);
    auto& pending = warp.state<PendingProducts>();
    for (; !pending.empty() && warp.register_watch().has_ended(pending.front().group);
         pending.pop_front()) {
      warp.cluster().ordering().learn(warp.id(), pending.front().completion);
    }
  };
}

Execute decode_set_max_registers(Decoder& decoder) {
  decoder.take_all({"sync", "aligned"});
  decoder.take_type({Type::u32});
  const bool grows = decoder.take_one({"dec", "inc"}) == 1;
  const uint64_t count = decoder.integer(0);
  if (count < 24 || count > 256 || count % 8 != 0) {
    decoder.refuse("the count must be a multiple of 8 from 24 to 256");
  }
  return [=](Warp& warp) { warp.block().warpgroups.resize_registers(warp, count, grows); };
}

}  // namespace

Family warpgroup_family() {
  return {
      {"wgmma.mma_async", decode_product},
      {"wgmma.fence", decode_fence_or_commit<&RegisterWatch::fence>},
      {"wgmma.commit_group", decode_fence_or_commit<&RegisterWatch::commit>},
      {"wgmma.wait_group", decode_product_wait},
      {"setmaxnreg", decode_set_max_registers},
  };
}

}  // namespace attnlab::emulator
