// Named options that are set from text and read back as text.
#pragma once

#include <attnlab/plugin.h>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>
#include "core/support/dtype.h"
#include "core/support/text.h"

namespace attnlab {

// Sizes and times with their units, as options.

/// From "16GiB", "1.5 GB" or a plain number of bytes. A bare prefix, as in "16G", is binary.
struct Bytes {
  std::int64_t count = 0;
};

/// From "50ms", "0.2s", "30us" or a plain number of milliseconds, which is also its text.
struct Duration {
  double seconds = 0;
};

// Each throws BadInput, also for a negative amount.
void from_text(std::string_view text, Bytes& value);
void from_text(std::string_view text, Duration& value);

std::string to_text(Bytes value);
std::string to_text(Duration value);

/// A kernel's own named options, such as {"simd", "avx2"}. As text, "name=value;name=value".
using Tuning = std::map<std::string, std::string>;

// from_text(to_text(value)) gives the value back. from_text throws BadInput.
void from_text(std::string_view text, int64_t& value);
void from_text(std::string_view text, int& value);
void from_text(std::string_view text, double& value);
void from_text(std::string_view text, bool& value);
void from_text(std::string_view text, std::string& value);
void from_text(std::string_view text, DType& value);
void from_text(std::string_view text, attnlab_strides& value);
void from_text(std::string_view text, Tuning& value);

std::string to_text(int64_t value);
std::string to_text(int value);
std::string to_text(double value);
std::string to_text(bool value);
std::string to_text(const std::string& value);
std::string to_text(DType value);
std::string to_text(const attnlab_strides& value);
std::string to_text(const Tuning& value);

/// An enum for which choices(value) lists the names of the values, in their order.
template <class T>
concept NamedEnum = requires(T value) {
  choices(value);
};

template <NamedEnum T>
void from_text(std::string_view text, T& value) {
  const auto names = choices(value);
  value = static_cast<T>(parse_choice(text, std::vector<std::string>(names.begin(), names.end())));
}

template <NamedEnum T>
std::string to_text(T value) {
  return choices(value).at(static_cast<size_t>(value));
}

template <class T>
void from_text(std::string_view text, std::optional<T>& value) {
  value.reset();
  if (!means_none(text)) from_text(text, value.emplace());
}

template <class T>
std::string to_text(const std::optional<T>& value) {
  return value ? to_text(*value) : "none";
}

template <class Owner>
struct Option {
  std::string name;
  std::string help;
  std::function<void(Owner&, std::string_view)> set;
  std::function<std::string(const Owner&)> get;
};

/// The option for the field that a chain of member pointers leads to.
template <class Owner, class First, class... Rest>
Option<Owner> option(const std::string& name, const std::string& help, First Owner::*first,
                     Rest... rest) {
  return {name, help,
          [=](Owner& owner, std::string_view text) {
            within(name, [&] { from_text(text, ((owner.*first).*....*rest)); });
          },
          [=](const Owner& owner) { return to_text(((owner.*first).*....*rest)); }};
}

template <class Named>
std::vector<std::string> names_of(const std::vector<Named>& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const Named& item : items) names.push_back(item.name);
  return names;
}

}  // namespace attnlab
