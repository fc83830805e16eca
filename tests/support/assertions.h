#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/run/staged_step.h"
#include "core/support/error.h"
#include "reference/expected.h"

namespace attnlab {

/// `statement` throws an `Exception` whose text contains `part`.
#define EXPECT_THROWS(Exception, statement, part) \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<Exception>(testing::HasSubstr(part)))

inline testing::AssertionResult within_bound(const Output& output, const Expected& expected) {
  const Discrepancy worst = compare(expected, output.out.values(), output.lse.values());
  if (worst.within_bound()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "token " << worst.token << ": " << worst.describe();
}

}  // namespace attnlab
