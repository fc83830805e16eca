// Named options that are set from text and read back as text.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/cache/layout.h"
#include "core/run/device.h"
#include "core/support/text.h"

namespace attnlab {

// from_text(to_text(value)) gives the value back. from_text throws BadInput.
void from_text(std::string_view text, int64_t& value);
void from_text(std::string_view text, int& value);
void from_text(std::string_view text, double& value);
void from_text(std::string_view text, bool& value);
void from_text(std::string_view text, std::string& value);
void from_text(std::string_view text, DType& value);
void from_text(std::string_view text, DeviceKind& value);
void from_text(std::string_view text, CacheKind& value);
void from_text(std::string_view text, Layout& value);
void from_text(std::string_view text, Filler& value);
void from_text(std::string_view text, Strides& value);
void from_text(std::string_view text, Tuning& value);

std::string to_text(int64_t value);
std::string to_text(int value);
std::string to_text(double value);
std::string to_text(bool value);
std::string to_text(const std::string& value);
std::string to_text(DType value);
std::string to_text(DeviceKind value);
std::string to_text(CacheKind value);
std::string to_text(Layout value);
std::string to_text(Filler value);
std::string to_text(const Strides& value);
std::string to_text(const Tuning& value);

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

/// The scalar options that a layer's tensors do not imply.
const std::vector<Option<Layer>>& layer_options();

}  // namespace attnlab
