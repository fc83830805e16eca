// Finds the way in which a peer runs a point fastest.
#pragma once

#include <map>

#include "bench/worker/worker.h"

namespace attnlab {

/// The forms and blocks that the peer runs, by their seconds. They are not verified. One that
/// crashes has 0, so that its fault comes to light.
std::multimap<double, Tuning> rank_tunings(Worker& peer, const Point& point);

}  // namespace attnlab
