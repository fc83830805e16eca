// Cases as safetensors files. docs/case-files.md gives the format.
#pragma once

#include "core/attention/terms.h"
#include "core/formats/safetensors.h"

namespace attnlab {

/// Texts for some of scalar_terms(), by name.
using LayerSettings = std::map<std::string, std::string>;

/// All that a case may have.
std::vector<std::string> tensor_names();

/// `settings` win over `metadata`. Other programs add metadata of their own, so an unknown key is
/// refused only if it looks like a misspelt option.
void apply_settings(Layer& layer, const LayerSettings& metadata, LayerSettings settings);

/// q_offset is not a term, but one value for all sequences may be given as a flag or as metadata.
std::optional<int64_t> scalar_q_offset(const LayerSettings& metadata, LayerSettings settings);

/// Gives a latent file the values that it lacks, as the start of its keys, in any order of axes.
void add_latent_values(TensorFile& file, const LayerSettings& overrides);

/// Rounds q, k and v to the named dtype, for data that was computed in it and saved in a wider one.
void round_inputs(TensorFile& file, const std::string& dtype_name);

/// A valid case, from tensors with a case's own names and axes; dump.h reads other files.
/// `overrides` win over the file's metadata. Throws BadInput.
Case to_case(TensorFile file, const LayerSettings& overrides = {});

/// Users leave out some of a term's axes of size 1, and may give wider integers. The first throws
/// BadInput.
Tensor as_a_case_has_it(const QueryTerm& row, Tensor tensor);
Tensor as_users_have_it(const QueryTerm& row, Tensor tensor);

TensorFile to_tensor_file(const Case& item);

}  // namespace attnlab
