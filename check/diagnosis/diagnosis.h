// From a failure to its smallest case and its cause.
#pragma once

#include "check/diagnosis/reading.h"
#include "check/masks/mask_rows.h"
#include "check/suite/probe.h"
#include "check/suite/scope.h"
#include "core/support/deadline.h"

namespace attnlab::conformance {

struct Diagnosis {
  std::string summary;  ///< one line: what happened, and the cause where that is known
  std::string details;  ///< whole lines: the smallest case, what it needs, a drawing
  /// The same for failures that look like one fault.
  std::string kind;
  /// The smallest case, with its results, if the failure is one of attend, and how it was run.
  std::optional<Case> item;
  RunOptions run;
};

/// The line of Diagnosis::details for a case whose shrinking met the deadline.
inline constexpr const char* cut_short =
    "time ran out: a smaller case may fail too, and this one may need more than is named\n";

/// Shrinks a failed trial until the deadline at most, and explains it.
Diagnosis diagnose(Subject& subject, const Scope& scope, const Trial& trial,
                   const Judgement& failure, const Deadline& deadline);

/// The same for a cache script.
Diagnosis diagnose(Subject& subject, const Script& script, const Judgement& failure,
                   const Deadline& deadline);

struct Shrunk {
  Trial trial;
  Judgement judgement;
  /// What the failure needs: without any one of these, such as "a window", the trial passes.
  std::vector<std::string> needs;
};

/// Takes options away and sizes down for as long as the trial fails in the same way, or until the
/// deadline.
Shrunk shrink(Subject& subject, const Scope& scope, Shrunk failure, const Deadline& deadline);

/// The trial in one step, on a cache that drops no key and holds no poison.
Trial tamed(Trial trial);

/// Which lower precision the subject is shown by experiment to use, with the declaration that
/// allows it. Empty unless that declaration would also let both failures pass.
std::string lower_precision(Subject& subject, const Scope& scope, const Trial& first,
                            const Trial& smallest);

/// Such as "channels 64..127 of out are 0, and the others are right". Empty unless the wrong
/// numbers lie in one run of channels.
std::string wrong_channels(const Expected& expected, const Tensor& out);

struct Reading;

/// Such as "key 7 was read, but is not on the list of query 9". The first names the first key in
/// which the masks around `place` differ. The second needs no probe, but is empty unless that one
/// key explains the whole row.
std::string unlisted_or_unread(const Case& item, const Discrepancy& place, const MaskPair& masks);
std::string unlisted_or_unread(const Case& item, const Discrepancy& place, const Reading& right,
                               const Output& output);

/// `out` for the case with the probe as the values of the sequence in question, if it can be had.
using AskProbe = std::function<std::optional<Tensor>(const Probe&)>;

/// The mask that was really applied to the rows around one element of a probe case, beside the
/// right one. It bisects the keys, so a few dozen calls settle any length. Empty if the answers are
/// no mean of marks, as when the subject reads memory that holds no key. The channels can be
/// reversed for a second opinion, since a lost channel looks like a lost key.
std::optional<MaskPair> recover_mask(const Case& item, const Discrepancy& place,
                                     const AskProbe& ask, bool reversed = false);

}  // namespace attnlab::conformance
