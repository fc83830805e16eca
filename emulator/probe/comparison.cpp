#include "emulator/probe/comparison.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace attnlab::probe {
namespace {

enum class Agreement { same, close, apart };

/// Does not use the emulator's own conversions, since the probe is testing them.
double value_of(uint64_t element, Content content) {
  const Format format = format_of(content);
  const uint64_t hidden = uint64_t{1} << format.fraction_bits, fraction = element % hidden;
  const int top = 2 * format.bias() + 1, exponent = int(element / hidden & top);
  double magnitude = std::ldexp(double(exponent == 0 ? 2 * fraction : hidden + fraction),
                                exponent - format.bias() - format.fraction_bits);
  if (exponent == top && content != e4m3) magnitude = fraction == 0 ? INFINITY : NAN;
  if (exponent == top && fraction == hidden - 1) magnitude = NAN;
  return element >> (format.width() - 1) != 0 ? -magnitude : magnitude;
}

Agreement agreement_of(const Form& form, const Result& expected, const Result& actual) {
  if (form.result == bits) return expected == actual ? Agreement::same : Agreement::apart;
  const size_t size = format_of(form.result).width() / 8;
  Agreement worst = Agreement::same;
  for (size_t offset = 0; offset < sizeof(Result); offset += size) {
    const auto element = [&](const Result& result) {
      uint64_t pattern = 0;
      std::memcpy(&pattern, reinterpret_cast<const char*>(result.data()) + offset, size);
      return pattern;
    };
    const double x = value_of(element(expected), form.result),
                 y = value_of(element(actual), form.result);
    if (element(expected) == element(actual) || (std::isnan(x) && std::isnan(y))) continue;
    const double allowed = form.tolerance.absolute + form.tolerance.relative * std::fabs(x);
    const bool close = std::isfinite(x) && allowed > 0 && std::fabs(x - y) <= allowed;
    worst = std::max(worst, close ? Agreement::close : Agreement::apart);
  }
  return worst;
}

}  // namespace

const char* Comparison::verdict() const {
  if (different != 0) return "different";
  return inexact != 0 ? "within_tolerance" : "exact";
}

Comparison compare(const Form& form, const Results& expected, const Results& actual) {
  Comparison comparison;
  for (size_t thread = 0; thread < expected.size(); ++thread) {
    const Agreement agreement = agreement_of(form, expected[thread], actual[thread]);
    if (agreement == Agreement::same) continue;
    if (comparison.inexact++ == 0) comparison.example = thread;
    if (agreement == Agreement::apart && comparison.different++ == 0) comparison.example = thread;
  }
  return comparison;
}

}  // namespace attnlab::probe
