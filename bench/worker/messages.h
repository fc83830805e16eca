// What a check and its worker tell each other, as tensor files. Both are the same program, so this
// is no stable format.
#pragma once

#include "check/subject.h"
#include "core/formats/safetensors.h"

namespace attnlab::conformance {

std::string to_bytes(const TensorFile& message);
TensorFile from_bytes(const std::string& bytes);

TensorFile pack(const Case& item, const RunOptions& run);
TensorFile pack(const Script& script);
TensorFile pack(const Output& output);
TensorFile pack(const Judgement& judgement);
TensorFile pack(const Abilities& abilities);

std::pair<Case, RunOptions> unpack_case(TensorFile message);
Script unpack_script(TensorFile message);
Output unpack_output(TensorFile message);
Judgement unpack_judgement(const TensorFile& message);
Abilities unpack_abilities(const TensorFile& message);

/// The reply of `work`, or else its error, which rethrow_error throws again as the same type.
TensorFile pack_reply(const std::function<TensorFile()>& work);
void rethrow_error(const TensorFile& reply);

}  // namespace attnlab::conformance
