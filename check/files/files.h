// Results that were computed elsewhere: one dump, or the suite as a folder of case files.
#pragma once

#include "check/report.h"
#include "core/formats/dump.h"

namespace attnlab::conformance {

/// The verdict on the case's own `out`, which it must have, and `lse`.
///
/// One key in thousands moves a result by less than the rounding bound, but in a known direction.
/// So the results are also scored against misreadings of the mask. They are wrong if one of those
/// fits clearly better, and the diagnosis says which ones the data cannot exclude.
CheckResult judge_dump(const Case& item, const Conventions& conventions = {});

/// A report of one result, with its gap if it is skipped.
Report report_of(std::string subject, CheckResult result, bool strict);

/// The same, named after a file, with notes on how that was read.
Report report_on_file(std::string subject, CheckResult result, const Path& path, bool strict,
                      std::vector<std::string> notes);

/// How the axes of a wrong dump would have to be read for it to be right. Empty if there is no way.
std::string swapped_axes(const Case& item, const Conventions& conventions);

/// The verdict on a file. If its shapes fit both [tokens, heads, dim] and [heads, tokens, dim], the
/// order under which its results are right, or have a known fault, is taken.
Report judge_file(const Path& path, const LayerSettings& overrides, const Conventions& conventions,
                  bool strict);

/// Points to the flag that reads a file in another order, if that is a result's diagnosis.
void note_swapped_axes(Report& report);

/// Writes the scope's attend cases into a folder, which must hold no cases yet, and says what it
/// wrote.
std::string export_cases(const Scope& scope, const Path& folder);

/// A dump, with the results in NAME.out.safetensors beside it if it has none of its own.
Dump read_answered_dump(const Path& path, const LayerSettings& overrides);

/// Judges each case of a folder. One with no results is skipped.
Report judge_folder(const Path& folder, const LayerSettings& overrides,
                    const Conventions& conventions, bool strict);

}  // namespace attnlab::conformance
