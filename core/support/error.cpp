#include "core/support/error.h"

namespace attnlab {

void Failure::raise() const {
  if (blame == Blame::input) throw BadInput("{}", reason);
  if (blame == Blame::nobody) throw Unsupported("{}", reason);
  throw KernelFailure("{}", reason);
}

Failure current_failure() try { throw; } catch (const CacheFull& error) {
  return {Blame::nobody, error.what()};
} catch (const Unsupported& error) {
  return {Blame::nobody, error.what()};
} catch (const std::bad_alloc&) {
  return {Blame::nobody, std::string(out_of_memory)};
} catch (const BadInput& error) {
  return {Blame::input, error.what()};
} catch (const KernelFailure& error) {
  return {Blame::kernel, error.what()};
}

}  // namespace attnlab
