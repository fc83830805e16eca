// `wgmma` and `setmaxnreg`.
//
// A product is computed when the last of its four warps has issued it. Its registers and its shared
// memory then count as in use until the wait for its group, so that whatever would differ under a
// later completion is a fault.
#include <fmt/format.h>

#include <deque>

#include "emulator/instructions/family.h"
#include "emulator/instructions/warpgroup_product.h"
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
    for (const int lane : Lanes(all_lanes)) {
      if (warp.get(place, lane) == descriptor) continue;
      warp.fail(FaultKind::illegal_operand, lane, "a warpgroup disagrees on a matrix descriptor");
    }
  }
  return descriptor;
}

void issue_product(std::span<Warp> warps, const ProductForm& product) {
  constexpr uint32_t warp_rows = 16;
  Cluster& cluster = warps[0].cluster();
  const Completion completion = cluster.ordering().new_completion();
  ProductOperand a, b;

  // Each warp reads its own rows of A, and all of B.
  const bool a_is_shared = product.a.fragment.empty();
  const uint64_t a_descriptor = a_is_shared ? common_descriptor(warps, product.a.descriptor) : 0;
  for (Warp& warp : warps) {
    RegisterWatch& registers = warp.register_watch();
    for (const Register place : product.a.fragment) registers.lend(warp, place, 0);
    for (const Register place : product.d) registers.lend(warp, place, product.columns);
    warp.state<PendingProducts>().push_back({registers.open_group(), completion});
    const uint32_t first = warp.index() % warpgroup_warps * warp_rows;
    if (a_is_shared) {
      AsyncAccess own_rows({&warp, 1}, 0, completion);
      a.load(own_rows, a_descriptor, product.a.transposed, first, warp_rows);
    } else {
      a.load(warp, product.a.fragment, first);
    }
  }
  AsyncAccess all_rows(warps, 0, completion);
  b.load(all_rows, common_descriptor(warps, product.b.descriptor), product.b.transposed, 0,
         product.columns);

  a.widen(product.types.a, warpgroup_warps * warp_rows, product.a.negated);
  const uint32_t depth = b.widen(product.types.b, product.columns, product.b.negated);
  accumulate_product(warps, product.types, product.d, product.keeps_d, a, b, depth);
  cluster.counters().mma_instructions += warpgroup_warps * product.columns / 8;
}

uint32_t take_product_columns(Decoder& decoder, Type type) {
  const uint32_t depth = ProductOperand::row_bytes / byte_size(type);
  for (uint32_t columns = 8; columns <= ProductOperand::max_rows; columns += 8) {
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

  product.d = decoder.lent_registers(0, product.columns / (product.types.d == Type::f16 ? 4 : 2));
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
