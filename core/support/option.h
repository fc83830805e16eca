// Named options that are set from text and read back as text.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <attnlab/plugin.h>
#include <map>
#include "core/support/dtype.h"
#include "core/support/text.h"

namespace attnlab {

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
