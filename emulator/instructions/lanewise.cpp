#include "emulator/instructions/lanewise.h"

#include <algorithm>

namespace attnlab::emulator {

namespace {

[[gnu::noinline]] void run_and_blend(Warp& warp, decltype(RowKernel::run) run,
                                     const RowKernel::Sources& rows, Register destination) {
  alignas(64) std::byte result[sizeof(PerLane<uint64_t>)];
  run(result, rows);
  warp.set_active(destination, result);
}

}  // namespace

Execute apply(const RowKernel& kernel, Register destination, const std::vector<Register>& sources) {
  std::array<Register, RowKernel::max_sources> places{};
  std::copy(sources.begin(), sources.end(), places.begin());
  const bool in_place = std::find(sources.begin(), sources.end(), destination) != sources.end();
  return [run = kernel.run, destination, places, in_place](Warp& warp) {
    const RowKernel::Sources rows{warp.row(places[0]), warp.row(places[1]), warp.row(places[2]),
                                  warp.row(places[3])};
    if (warp.active() == all_lanes && !in_place) return run(warp.row(destination), rows);
    run_and_blend(warp, run, rows, destination);
  };
}

Execute apply(const RowKernel& kernel, Decoder& decoder, std::initializer_list<Register> extra) {
  std::vector<Register> sources;
  for (size_t index = 0; index + extra.size() < kernel.source_count; ++index) {
    sources.push_back(decoder.source(index + 1, kernel.sources[index]));
  }
  sources.insert(sources.end(), extra);
  return apply(kernel, decoder.destination(0, kernel.result), sources);
}

}  // namespace attnlab::emulator
