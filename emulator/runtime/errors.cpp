#include "emulator/runtime/errors.h"

#include <cstdio>
#include <utility>

namespace attnlab::emulator {
namespace {

cudaError_t error_code_of(FaultKind kind) {
  using enum FaultKind;
  if (kind == out_of_bounds) return cudaErrorIllegalAddress;
  if (kind == misaligned) return cudaErrorMisalignedAddress;
  if (kind == deadlock || kind == instruction_limit) return cudaErrorLaunchTimeout;
  if (kind == illegal_operand) return cudaErrorIllegalInstruction;
  return kind == failed_assertion ? cudaErrorAssert : cudaErrorLaunchFailure;
}

}  // namespace

cudaError_t error_code_of(const Refusal& refusal) {
  if (refusal.cause == Refusal::bad_shape) return cudaErrorInvalidConfiguration;
  if (refusal.cause == Refusal::bad_cluster) return cudaErrorInvalidClusterSize;
  if (refusal.cause == Refusal::too_many_registers) return cudaErrorLaunchOutOfResources;
  return refusal.cause == Refusal::not_emulated ? cudaErrorNotSupported : cudaErrorInvalidValue;
}

void ErrorState::set_description(cudaError_t code, const std::string& message) {
  latest_[code] = messages_.insert(message).first->c_str();
}

cudaError_t ErrorState::record(cudaError_t code, const std::string& message) {
  set_description(code, message);
  return last_ = code;
}

cudaError_t ErrorState::record_loudly(cudaError_t code, const std::string& message) {
  if (code == fault_) return code;
  print(message);
  loud_error_pending_ = true;
  return record(code, message);
}

void ErrorState::record_fault(const Fault& fault) {
  for (const FaultReport& report : fault.reports()) {
    if (printing_ && printed_sites_.emplace(report.kind, report.source).second)
      print(to_string(report));
  }
  const cudaError_t earlier = last_;
  fault_ = record(error_code_of(fault.kind()), fault.what());
  last_ = earlier;
}

void ErrorState::synchronize() {
  if (!has_fault()) return;
  fault_seen_ = true;
  throw ApiError(fault_, describe(fault_));
}

cudaError_t ErrorState::collect() {
  const cudaError_t code = peek();
  if (std::exchange(fault_seen_, false)) fault_ = cudaSuccess;
  last_ = cudaSuccess;
  loud_error_pending_ = false;
  return code;
}

const char* ErrorState::describe(cudaError_t code) const {
  if (code == cudaSuccess) return "no error";
  const auto found = latest_.find(code);
  return found == latest_.end() ? error_name(code) : found->second;
}

void ErrorState::print(const std::string& message) const {
  if (printing_) std::fprintf(stderr, "attnlab emulator: %s\n", message.c_str());
}

const char* error_name(cudaError_t code) {
#define ATTNLAB_NAME(error) \
  case error:               \
    return #error;
  switch (code) {
    ATTNLAB_NAME(cudaSuccess)
    ATTNLAB_NAME(cudaErrorAssert)
    ATTNLAB_NAME(cudaErrorGraphExecUpdateFailure)
    ATTNLAB_NAME(cudaErrorIllegalAddress)
    ATTNLAB_NAME(cudaErrorIllegalInstruction)
    ATTNLAB_NAME(cudaErrorIllegalState)
    ATTNLAB_NAME(cudaErrorInvalidClusterSize)
    ATTNLAB_NAME(cudaErrorInvalidConfiguration)
    ATTNLAB_NAME(cudaErrorInvalidDevice)
    ATTNLAB_NAME(cudaErrorInvalidDeviceFunction)
    ATTNLAB_NAME(cudaErrorInvalidPtx)
    ATTNLAB_NAME(cudaErrorInvalidResourceHandle)
    ATTNLAB_NAME(cudaErrorInvalidSymbol)
    ATTNLAB_NAME(cudaErrorInvalidValue)
    ATTNLAB_NAME(cudaErrorLaunchFailure)
    ATTNLAB_NAME(cudaErrorLaunchOutOfResources)
    ATTNLAB_NAME(cudaErrorLaunchTimeout)
    ATTNLAB_NAME(cudaErrorMemoryAllocation)
    ATTNLAB_NAME(cudaErrorMisalignedAddress)
    ATTNLAB_NAME(cudaErrorNoKernelImageForDevice)
    ATTNLAB_NAME(cudaErrorNotSupported)
    ATTNLAB_NAME(cudaErrorStreamCaptureInvalidated)
    ATTNLAB_NAME(cudaErrorStreamCaptureUnsupported)
    default:
      return "an error that the emulator does not raise";
  }
#undef ATTNLAB_NAME
}

}  // namespace attnlab::emulator
