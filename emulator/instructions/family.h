// A family of instructions is one file that defines one of the lists below. After the lists come
// the few functions that families share.
#pragma once

#include <optional>
#include <string_view>
#include <vector>
#include "emulator/decode/decoder.h"
#include "emulator/instructions/fragments.h"
#include "emulator/machine/warp.h"

namespace attnlab::emulator {

struct Opcode {
  /// May have dots. A statement goes to the longest name that it starts with.
  std::string_view name;
  Execute (*decode)(Decoder&);
  /// Where families share a name, the statement's last type chooses among them.
  std::optional<TypeSet> types;
};
using Family = std::vector<Opcode>;

Family async_copy_family();
Family atomic_family();
Family barrier_family();
Family bits_family();
Family bulk_copy_family();
Family compare_family();
Family control_family();
Family convert_family();
Family floating_family();
Family half_family();
Family integer_family();
Family library_call_family();
Family load_store_family();
Family matrix_move_family();
Family mbarrier_family();
Family mma_family();
Family move_family();
Family tensor_map_family();
Family warp_exchange_family();
Family warpgroup_family();

/// Throws CodeError.
const Opcode& find_opcode(std::string_view opcode);

/// One instruction that does `first`, then `second`.
Execute in_sequence(Execute first, Execute second);

/// Ends every `cp.async` of the active lanes, committed or not.
void land_all_copies(Warp& warp);

/// The operands of `call`. Results and arguments are offsets in local memory.
struct Call {
  std::string_view callee;
  std::vector<uint64_t> results, arguments;
};

Call decode_call(Decoder& decoder);

/// Those of `mma` or `wgmma`: D's, A's and B's.
ProductTypes take_product_types(Decoder& decoder);

// Modifiers that several families of memory instructions share.

/// Takes and ignores cache hints. Returns the number of operands, less a cache policy at their end.
size_t take_cache_hints(Decoder& decoder);
/// Returns whether the scope reaches past the cluster. Without a modifier it does.
bool take_scope(Decoder& decoder);
void fence(Warp& warp, bool reaches_far);

/// How a volatile, relaxed, acquiring or releasing access orders other accesses.
struct Semantics {
  bool strong = false, releases = false, reaches_far = false;

  void before_write(Warp& warp) const;
  void after_read(Warp& warp) const;
};
Semantics take_semantics(Decoder& decoder);

}  // namespace attnlab::emulator
