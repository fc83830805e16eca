#pragma once

#include "check/subject.h"
#include "tests/faults/faults.h"

namespace attnlab::conformance {

/// A ring for each of up to `script.capacity` requests, with one fault.
std::unique_ptr<CacheUnderTest> make_ring_cache(Fault fault, const Script& script);

/// Those caches as a subject that only plays scripts.
std::unique_ptr<Subject> make_cache_subject(Fault fault, const char* name);

}  // namespace attnlab::conformance
