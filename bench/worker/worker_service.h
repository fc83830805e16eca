#pragma once

#include <optional>

#include "core/formats/file.h"

namespace attnlab {

/// `attnlab gate-worker`: answers the requests of protocol.h until its driver goes away.
void serve_as_worker(const std::optional<Path>& plugin, bool strict);

}  // namespace attnlab
