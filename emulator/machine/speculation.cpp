#include "emulator/machine/speculation.h"

namespace attnlab::emulator {

void Footprint::add(const Footprint& other) {
  uint32_t contested = 0;
  for (size_t index = 0; index < lines_.size(); ++index) {
    Line& mine = lines_[index];
    const Line theirs = other.lines_[index];
    contested |= (mine.written & (theirs.read | theirs.written)) | (mine.read & theirs.written);
    mine.read |= theirs.read, mine.written |= theirs.written;
  }
  if (contested != 0) throw OrderMatters();
}

void UndoLog::save(Window chunk) {
  const std::lock_guard lock(mutex_);
  if (addresses_.insert(chunk.address).second)
    saved_.emplace_back(chunk.bytes, std::vector(chunk.bytes, chunk.bytes + chunk.size));
}

// Views may overlap, and then only the earliest copy of a byte is sure to be untouched.
void UndoLog::restore() {
  std::for_each(saved_.rbegin(), saved_.rend(),
                [](const auto& each) { std::ranges::copy(each.second, each.first); });
}

UndoLog::Contents UndoLog::contents() const {
  Contents now = saved_;
  for (auto& [place, bytes] : now) std::copy_n(place, bytes.size(), bytes.begin());
  return now;
}

}  // namespace attnlab::emulator
