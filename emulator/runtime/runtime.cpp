#include "emulator/runtime/runtime.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace attnlab::emulator {
namespace {

[[noreturn]] void end_process(const char* message, int status) {
  std::fprintf(stderr, "attnlab emulator: %s\n", message);
  std::fflush(nullptr);
  std::_Exit(status);
}

void fail_if_errors_were_ignored(int status, void* errors) {
  if (status != 0 || static_cast<ErrorState*>(errors)->all_collected()) return;
  end_process("the program ended without collecting an error with cudaGetLastError", 1);
}

void report_host_share(int /*status*/, void* counted) {
  const HostShare& share = *static_cast<HostShare*>(counted);
  std::fprintf(stderr, "host share: %" PRIu64 " waits; %.2f s of processor time were emulation\n",
               share.waits, static_cast<double>(share.emulating) / CLOCKS_PER_SEC);
}

/// Adds the processor time of its life to the runtime's share, if that is to be reported.
class EmulationClock {
 public:
  explicit EmulationClock(Runtime& runtime)
      : total_(runtime.device.configuration().reports_host_share ? &runtime.host_share.emulating
                                                                 : nullptr),
        start_(total_ != nullptr ? std::clock() - *total_ : 0) {}
  EmulationClock(const EmulationClock&) = delete;
  EmulationClock& operator=(const EmulationClock&) = delete;
  ~EmulationClock() {
    if (total_ != nullptr) *total_ = std::clock() - start_;
  }

 private:
  std::clock_t* total_;
  std::clock_t start_;  ///< less the total by then, so that a nested call counts once
};

Runtime* start_runtime() {
  try {
    auto* runtime = new Runtime{.device = Device(configuration_from_environment())};
    on_exit(fail_if_errors_were_ignored, &runtime->errors);
    if (runtime->device.configuration().reports_host_share)
      on_exit(report_host_share, &runtime->host_share);
    return runtime;
  } catch (const std::invalid_argument& error) {
    // This runs before `main`, where there is no caller to tell.
    end_process(error.what(), 2);
  }
}

/// The caller may have been compiled with fewer fields than these, or with more.
template <class Sized>
void hand_over(Sized ours, Sized* theirs) {
  ours.size = theirs->size;
  std::memcpy(theirs, &ours, std::min(ours.size, sizeof ours));
}

}  // namespace

void Runtime::check_stream(cudaStream_t stream) const {
  if (stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread) return;
  if (!streams.contains(stream))
    throw ApiError(cudaErrorInvalidResourceHandle, "the stream does not exist");
}

void Runtime::submit(cudaStream_t stream, StreamWork work) {
  check_stream(stream);
  if (capture && capture->stream == stream) return capture->work.push_back(std::move(work));
  forbid_in_capture("use another stream");
  work(*this);
}

void Runtime::wait() {
  ++host_share.waits;
  errors.synchronize();
}

void Runtime::forbid_in_capture(const char* action) {
  if (!capture) return;
  capture->broken = true;
  throw ApiError(cudaErrorStreamCaptureUnsupported,
                 std::string("cannot ") + action + " while a graph is being captured");
}

cudaError_t enter(const EntryBody& body, bool loud) {
  // Never destroyed: the program's own destructors may still free device memory.
  static Runtime& runtime = *start_runtime();
  const std::lock_guard lock(runtime.mutex);
  const EmulationClock clock(runtime);
  const auto record = loud ? &ErrorState::record_loudly : &ErrorState::record;
  try {
    body(runtime);
    return cudaSuccess;
  } catch (const ApiError& error) {
    return (runtime.errors.*record)(error.code, error.what());
  } catch (const Refusal& refusal) {
    return (runtime.errors.*record)(error_code_of(refusal), refusal.what());
  } catch (const std::bad_alloc&) {
    return runtime.errors.record(cudaErrorMemoryAllocation, "out of memory");
  } catch (const std::exception& error) {
    return runtime.errors.record_loudly(cudaErrorInvalidPtx, error.what());
  }
}

extern "C" {

cudaError_t cudaGetLastError() {
  cudaError_t code = cudaSuccess;
  enter([&](Runtime& runtime) { code = runtime.errors.collect(); });
  return code;
}

cudaError_t cudaPeekAtLastError() {
  cudaError_t code = cudaSuccess;
  enter([&](Runtime& runtime) { code = runtime.errors.peek(); });
  return code;
}

const char* cudaGetErrorString(cudaError_t error) {
  const char* message = nullptr;
  enter([&](Runtime& runtime) { message = runtime.errors.describe(error); });
  return message;
}

const char* cudaGetErrorName(cudaError_t error) { return error_name(error); }

void attnlab_emulator_print_faults(int enabled) {
  enter([&](Runtime& runtime) { runtime.errors.set_printing(enabled != 0); });
}

void attnlab_emulator_take_counters(attnlab_emulator_counters* counters) {
  enter_loudly([&](Runtime& runtime) {
    require(output(counters).size >= sizeof counters->size,
            "attnlab_emulator_counters.size is not set");
    hand_over(runtime.device.take_counters(), counters);
  });
}

void attnlab_emulator_read_coverage(attnlab_emulator_coverage* coverage,
                                    void (*on_line)(void*, const char*, uint32_t, int),
                                    void* context) {
  enter_loudly([&](Runtime& runtime) {
    require(output(coverage).size >= sizeof coverage->size,
            "attnlab_emulator_coverage.size is not set");
    Coverage all;
    for (const Binary& binary : runtime.registry.binaries) binary.add_coverage(all);
    hand_over(all.counts, coverage);
    for (const auto& [place, reached] : all.lines) {
      if (on_line != nullptr) on_line(context, place.first.c_str(), place.second, reached ? 1 : 0);
    }
  });
}

void attnlab_emulator_set_multiprocessors(int count) {
  enter_loudly([&](Runtime& runtime) {
    require(count >= 0, "the number of multiprocessors must not be negative");
    runtime.device.configuration().processors = count > 0 ? count : runtime.first_processors;
  });
}

}  // extern "C"

}  // namespace attnlab::emulator
