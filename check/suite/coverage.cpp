#include "check/suite/coverage.h"

namespace attnlab::conformance {

std::vector<Combination> all_combinations(const std::vector<int>& factor_of_class, int size) {
  if (size == 0) return {{}};
  std::vector<Combination> all;
  for (const Combination& start : all_combinations(factor_of_class, size - 1)) {
    for (int next = 0; next < std::ssize(factor_of_class); ++next) {
      if (start.empty() || factor_of_class[next] > factor_of_class[start.back()])
        all.emplace_back(start).push_back(next);
    }
  }
  return all;
}

Coverage::Coverage(int classes, int size)
    : classes_(classes),
      size_(size),
      met_(classes_ * (size > 1 ? classes_ : 1) * (size > 2 ? classes_ : 1)) {}

/// Calls visit(a, b, c) for each combination of `size`, with 0 in the places that it does not use.
template <class Visit>
void Coverage::for_each_within(const Combination& classes, int size, const Visit& visit) const {
  const int* const end = classes.data() + classes.size();
  if (size == 0) return visit(0, 0, 0);
  for (const int* a = classes.data(); a != end; ++a) {
    if (size == 1) visit(*a, 0, 0);
    for (const int* b = a + 1; size > 1 && b != end; ++b) {
      if (size == 2) visit(*a, *b, 0);
      for (const int* c = b + 1; size > 2 && c != end; ++c) visit(*a, *b, *c);
    }
  }
}

int Coverage::count_new(const Combination& classes) const {
  int count = 0;
  const char* const met = met_.data();
  for_each_within(classes, size_, [&](size_t a, size_t b, size_t c) {
    count += 1 - met[a + classes_ * (b + classes_ * c)];
  });
  return count;
}

int Coverage::count_new_with(const Combination& classes, int joiner) const {
  int count = 0;
  const char* const met = met_.data();
  for_each_within(classes, size_ - 1, [&](size_t a, size_t b, size_t) {
    count += 1 - met[joiner + classes_ * (a + classes_ * b)];
  });
  return count;
}

// Each class in turn comes first, and the others follow in their order.
void Coverage::add(const Combination& classes) {
  for_each_within(classes, size_, [&](size_t a, size_t b, size_t c) {
    met_[a + classes_ * (b + classes_ * c)] = 1;
    if (size_ > 1) met_[b + classes_ * (a + classes_ * c)] = 1;
    if (size_ > 2) met_[c + classes_ * (a + classes_ * b)] = 1;
  });
}

}  // namespace attnlab::conformance
