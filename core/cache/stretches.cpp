#include "core/cache/stretches.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace attnlab {
namespace {

/// About what a GPU copies in the time that a copy takes to start.
constexpr int64_t widest_gap = 32 << 10;

/// Stretches that travel together.
struct Neighbours {
  Stretch whole;
  bool has_gaps = false;
  std::vector<size_t> members;
};

std::vector<Neighbours> neighbours_among(std::span<const Stretch> stretches) {
  std::vector<size_t> order(stretches.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return stretches[index].at; });
  std::vector<Neighbours> groups;
  int64_t end = 0;
  for (const size_t index : order) {
    const auto [at, bytes] = stretches[index];
    if (groups.empty() || at - end > widest_gap) {
      groups.push_back({.whole = {at}});
    } else if (at > end) {
      groups.back().has_gaps = true;
    }
    Neighbours& group = groups.back();
    end = std::max(end, at + bytes);
    group.whole.bytes = end - group.whole.at;
    group.members.push_back(index);
  }
  return groups;
}

bool is_host(const Device& device) { return device.info().kind == DeviceKind::cpu; }

}  // namespace

std::vector<std::byte> read_stretches(Device& device, const std::byte* memory,
                                      std::span<const Stretch> stretches) {
  std::vector<int64_t> starts{0};
  for (const Stretch& stretch : stretches) starts.push_back(starts.back() + stretch.bytes);
  std::vector<std::byte> packed(starts.back());
  if (is_host(device)) {
    for (size_t i = 0; i < stretches.size(); ++i)
      device.copy(packed.data() + starts[i], memory + stretches[i].at, stretches[i].bytes);
    return packed;
  }
  std::vector<std::byte> image;
  for (const Neighbours& group : neighbours_among(stretches)) {
    image.resize(group.whole.bytes);
    device.copy(image.data(), memory + group.whole.at, group.whole.bytes);
    for (const size_t i : group.members) {
      std::memcpy(packed.data() + starts[i], image.data() + (stretches[i].at - group.whole.at),
                  stretches[i].bytes);
    }
  }
  return packed;
}

void fill_stretches(Device& device, std::byte* memory, std::span<const Stretch> stretches,
                    std::uint8_t value) {
  if (is_host(device)) {
    for (const Stretch& stretch : stretches) device.fill(memory + stretch.at, value, stretch.bytes);
    return;
  }
  std::vector<std::byte> image;
  for (const Neighbours& group : neighbours_among(stretches)) {
    const auto [at, bytes] = group.whole;
    if (!group.has_gaps) {
      device.fill(memory + at, value, bytes);
      continue;
    }
    image.resize(bytes);
    device.copy(image.data(), memory + at, bytes);
    for (const size_t i : group.members)
      std::memset(image.data() + (stretches[i].at - at), value, stretches[i].bytes);
    device.copy(memory + at, image.data(), bytes);
  }
}

}  // namespace attnlab
