#pragma once

#include "core/formats/file.h"
#include "serving/tune/tune.h"

namespace attnlab {

/// Tunes for a point's model and lengths, and prints the advice with the memory itemised. `output`
/// gets a CSV row for each chunk size. After printing, it throws Unsupported if it has nothing to
/// recommend, and says by how much the best fell short.
void run_tune(Point point, const TuneOptions& options, const std::optional<Path>& output);

}  // namespace attnlab
