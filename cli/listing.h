#pragma once

#include "kernels/catalog.h"

namespace attnlab {

// Each is a table for people to read.
std::string list_kernels(const Catalog& catalog);
std::string list_devices();
std::string list_models();
std::string list_scenarios();

}  // namespace attnlab
