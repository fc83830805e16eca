#include "check/files/files.h"

#include <algorithm>
#include <cmath>

#include "check/diagnosis/diagnosis.h"
#include "check/diagnosis/reading.h"
#include "check/gaps.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

/// Evidence past this many standard errors settles a comparison.
constexpr double decisive = 5;

struct Fit {
  Reading reading;
  bool within_bound = false;
  std::vector<double> errors;  ///< of each element, in units of the right reading's bound
  double misfit = 0;           ///< their root mean square
};

std::vector<double> joined(std::vector<double> out, const std::vector<double>& lse, bool with_lse) {
  if (with_lse) out.insert(out.end(), lse.begin(), lse.end());
  return out;
}

/// The right reading first.
std::vector<Fit> fit_readings(const Case& item, const Output& output, const Reading& as_given,
                              std::span<const int64_t> rows, bool masks_only) {
  std::vector<Reading> readings = misreadings(item, as_given);
  std::erase_if(readings,
                [&](const Reading& reading) { return masks_only && !reading.about_mask; });
  readings.insert(readings.begin(), as_given);

  const Output sampled = select_rows(output, rows);
  const std::vector<double> out = sampled.out.values();
  const std::vector<double> lse = sampled.lse.values();
  const std::vector<double> actual = joined(out, lse, true);
  const Expected right = expect_rows(item, readings[0], rows, Tolerance::strict);
  const std::vector<double> units = joined(right.out_bound, right.lse_bound, !lse.empty());

  const Expected widest = expect_rows(item, as_given, rows, Tolerance::lenient);
  std::vector<Fit> fits;
  for (const Reading& reading : readings) {
    const Expected expected = expect_rows(item, reading, rows, Tolerance::lenient);
    const std::vector<double> predicted = joined(expected.out, expected.lse, !lse.empty());
    Fit& fit = fits.emplace_back(Fit{reading, compare(expected, out, lse).within_bound()});
    // A wide bound fits any error, so a reading that is to explain a wrong result must predict it.
    if (!masks_only && fits.size() > 1) fit.within_bound = predicts(expected, widest, sampled);
    for (size_t i = 0; i < actual.size(); ++i) {
      const double error = actual[i] == predicted[i] ? 0 : (actual[i] - predicted[i]) / units[i];
      // Rounded, so that readings which agree here give the very same numbers.
      fit.errors.push_back(std::round(std::fmax(std::fmin(error, 1e6), -1e6) * 1e6) / 1e6);
      fit.misfit += std::pow(fit.errors.back(), 2) / static_cast<double>(actual.size());
    }
    fit.misfit = std::sqrt(fit.misfit);
    // Within the bound too, it must leave no more than rounding does, or explain most of the error.
    constexpr double misfit_of_rounding = 0.35;
    if (masks_only && fits.size() > 1 &&
        fit.misfit > std::max(misfit_of_rounding, fits[0].misfit / 4))
      fit.within_bound = false;
  }
  return fits;
}

/// Whether the data clearly prefers `one`: a paired test on the elements' squared errors. The noise
/// is what `one` leaves unexplained, so a single row that it explains well can settle the matter.
bool beats(const Fit& one, const Fit& other) {
  if (one.within_bound != other.within_bound) return one.within_bound;
  double sum = 0;
  double variance = 0;
  for (size_t i = 0; i < one.errors.size(); ++i) {
    const double noise = std::max(std::abs(one.errors[i]), one.misfit);
    sum += std::pow(other.errors[i], 2) - std::pow(one.errors[i], 2);
    variance += std::pow(2 * (other.errors[i] - one.errors[i]) * noise, 2);
  }
  return sum > decisive * std::sqrt(variance);
}

/// The reading as given, unless another beats it.
const Fit& best_fit(const std::vector<Fit>& fits) {
  const Fit* best = fits.data();
  for (const Fit& fit : fits) {
    if (fit.within_bound && beats(fit, fits[0]) &&
        (best == fits.data() || fit.misfit < best->misfit))
      best = &fit;
  }
  return *best;
}

std::string fit_table(const std::vector<Fit>& fits, const Fit& best) {
  Table table{{"reading", "rms error/bound", ""}};
  for (const Fit& fit : fits) {
    const bool rival = best.within_bound && !beats(best, fit);
    if (&fit != fits.data() && !fit.reading.nearby && !(rival && &best != fits.data())) continue;
    const char* standing = !rival                      ? "ruled out"
                           : &fit == &best             ? "fits best"
                           : fit.errors == best.errors ? "gives the same results here"
                                                       : "cannot be told apart";
    table.push_back({&fit == fits.data() ? "as given" : fit.reading.fault,
                     fmt::format("{:.3g}", fit.misfit), standing});
  }
  return format_table(table);
}

/// The mask under a misreading, around the first sampled row in which it differs.
std::optional<MaskPair> mask_under(const Case& item, const Reading& reading,
                                   std::span<const int64_t> rows) {
  const auto pair_of = [&](const Lengths& lengths, const std::vector<int64_t>& indices) {
    MaskPair masks;
    for (const int64_t index : indices) {
      const int64_t position = lengths.q_offset + index;
      masks.expected.push_back(mask_row(item.layer.spec, position, lengths.kv_len));
      masks.actual.push_back(
          {position,
           mask_row(reading.layer.spec, reading.first_position(lengths) + index, lengths.kv_len)
               .sees});
    }
    return masks;
  };
  for (const int64_t token : rows) {
    const QueryPlace place = place_of(item, token);
    const Lengths& lengths = item.sequences[place.request];
    if (pair_of(lengths, {place.index}).differs())
      return pair_of(lengths, rows_to_draw(place.index, lengths.q_len));
  }
  return std::nullopt;
}

/// The mask that a file's results show, if its case is an exported probe. Only that one probe's
/// output is known, so the keys cannot be bisected.
std::optional<MaskPair> mask_in_probe(const Case& item, const Discrepancy& place,
                                      const Tensor& out) {
  const RequestId request = place_of(item, place.token).request;
  return recover_mask(item, place, [&](const Probe& probe) {
    Case asked = item;
    write_probe(asked, request, probe);
    const Side side = item.layer.holder(Side::v);
    return asked.own(side) == item.own(side) && asked.extra(side) == item.extra(side)
               ? std::optional(out)
               : std::nullopt;
  });
}

std::string coarser_dtype_hint(const Case& item, const Tensor& out) {
  if (unit_roundoff(item.layer.dtype) > unit_roundoff(DType::f32)) return "";
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const auto fits = [&](const Tensor& tensor) {
      return tensor.as(dtype).as(tensor.dtype()) == tensor;
    };
    if (fits(out) && fits(item.q) && fits(item.own(item.layer.holder(Side::v))) &&
        !probe_mark_of(item)) {
      return fmt::format(
          "its numbers are all {0} values: if it was computed in {0}, give that as its dtype\n",
          name_of(dtype));
    }
  }
  return "";
}

/// A dump allows no experiment, so this says only what would let it pass.
std::string precision_hint(const Case& item, const Output& output, const Reading& right,
                           std::span<const int64_t> rows) {
  for (const auto& [name, format] :
       {std::pair{"products", "tf32"}, {"accumulator", "f16"}, {"weights", "fp8"}}) {
    if (std::string_view(name) == "products" && item.layer.dtype != DType::f32) continue;
    Reading declared = right;
    find_axis(declarations(), name).set(declared.conventions, format);
    if (judge(item, output, declared, rows).verdict <= Verdict::imprecise)
      return fmt::format(
          "the error is no larger than {}={} would allow: declare that if the kernel has it\n",
          name, format);
  }
  return "";
}

std::vector<std::string> rivals_of(const std::vector<Fit>& fits, const Fit& best,
                                   bool nearby_only) {
  std::vector<std::string> faults;
  for (const Fit& fit : std::span(fits).subspan(1)) {
    if (&fit != &best && !beats(best, fit) && (fit.reading.nearby || !nearby_only))
      faults.push_back(fit.reading.fault);
  }
  return faults;
}

}  // namespace

Report report_of(std::string subject, CheckResult result, bool strict) {
  Report report{std::move(subject), strict, {std::move(result)}};
  report.gaps = gaps_of_skips(report);
  return report;
}

Report report_on_file(std::string subject, CheckResult result, const Path& path, bool strict,
                      std::vector<std::string> notes) {
  result.group = "file";
  result.name = path.filename().string();
  Report report = report_of(std::move(subject), std::move(result), strict);
  report.notes = std::move(notes);
  return report;
}

CheckResult judge_dump(const Case& item, const Conventions& conventions) {
  if (!item.out) throw BadInput("it has no tensor 'out' to judge");
  const Output output{*item.out, item.lse.value_or(Tensor())};
  const Reading right = right_reading(item, conventions);
  CheckResult result{.description = describe(item), .judgement = judge(item, output, right)};
  if (item.q.shape()[0] == 0) return {.judgement = {Verdict::skipped, "it has no query"}};
  Judgement& judgement = result.judgement;
  const bool outside_bound = judgement.verdict == Verdict::wrong;
  const Discrepancy place = judgement.worst.value_or(Discrepancy{});
  const std::vector<int64_t> rows = sample_rows(item, place.token);
  const std::vector<Fit> fits = fit_readings(item, output, right, rows, !outside_bound);
  const Fit& best = best_fit(fits);

  Diagnosis diagnosis{.summary = judgement.message, .kind = best.reading.fault};
  std::optional<MaskPair> masks;
  if (&best != fits.data()) {
    // Data also leans towards a misreading that is only like the true one.
    const bool explains_most = outside_bound || best.misfit < fits[0].misfit / 2;
    if (best.reading.about_mask && explains_most && !item.extents().picks_keys())
      masks = mask_under(item, best.reading, rows);
    std::vector<std::string> faults = rivals_of(fits, best, false);
    faults.insert(faults.begin(), best.reading.fault);
    std::string symptom = masks ? masks->describe() : judgement.message;
    if (!explains_most)
      symptom =
          "the results do not fit this mask, and no known misreading explains most of their error. "
          "The nearest";
    diagnosis.summary = symptom + ": " + join(faults, ", or ");
    if (!outside_bound) {
      diagnosis.details =
          "each number is within rounding of the right one, but together they fit this misreading "
          "better\n";
      judgement = {Verdict::wrong, diagnosis.summary, judgement.error_ratio};
    }
  } else if (outside_bound) {
    diagnosis.kind = swapped_axes(item, conventions);
    if (diagnosis.kind.empty()) diagnosis.kind = unlisted_or_unread(item, place, right, output);
    if (diagnosis.kind.empty() && !right.probe_mark)
      diagnosis.kind = wrong_channels(expect_rows(item, right, rows, Tolerance::lenient),
                                      output.out.select(rows));
    if (diagnosis.kind.empty()) {
      masks = mask_in_probe(item, place, output.out);
      if (masks && masks->differs()) diagnosis.summary = masks->describe();
      diagnosis.details = "no known misreading fits\n" + coarser_dtype_hint(item, output.out) +
                          precision_hint(item, output, right, rows);
    } else {
      diagnosis.summary += ": " + diagnosis.kind;
    }
  } else if (judgement.undecided) {
    diagnosis.details = "smaller scores, fewer keys or a finer dtype would tell\n";
  } else {
    const std::vector<std::string> rivals = rivals_of(fits, best, true);
    diagnosis.summary += judgement.message.empty() ? "right" : "; otherwise right";
    diagnosis.summary += rivals.empty()
                             ? ", and this data rules out the nearby misreadings"
                             : ", but this data cannot tell whether " + join(rivals, ", or ");
  }
  if (masks && masks->differs()) diagnosis.details += masks->draw();
  diagnosis.details += "case: " + result.description + "\n" + fit_table(fits, best);
  result.diagnosis = std::move(diagnosis);
  return result;
}

}  // namespace attnlab::conformance
