#include "core/attention/cache_format.h"

#include <algorithm>

#include "core/attention/layer.h"
#include "core/support/integer.h"
#include "core/support/option.h"

namespace attnlab {
namespace {

const std::vector<Option<Grouping>>& grouping_fields() {
  static const std::vector<Option<Grouping>> fields{
      option("element", "", &Grouping::element),
      option("group", "", &Grouping::group),
      option("scale", "", &Grouping::scale),
      option("place", "", &Grouping::place),
      option("rule", "", &Grouping::rule),
      option("packing", "", &Grouping::packing),
      option("least_scale", "", &Grouping::least_scale),
      option("tail", "", &Grouping::tail)};
  return fields;
}

void validate(const Grouping& grouping) {
  using enum Grouping::Rule;
  require_range("group", grouping.group, 0, max_dim);
  require_range("tail", grouping.tail, 0, max_dim);
  if (!(grouping.least_scale >= 0 && grouping.least_scale <= 1))
    throw BadInput("least_scale must lie from 0 to 1, got {}", grouping.least_scale);
  if (grouping.rule == range && !grouping.is_unsigned())
    throw BadInput("rule=range needs the element uint8 or uint4");
  if (grouping.rule == extreme && !grouping.is_integer())
    throw BadInput("rule=extreme needs an integer element");
  const bool is_coarse =
      grouping.scale == Grouping::Scale::fp8 || grouping.scale == Grouping::Scale::e8m0;
  if (is_coarse && grouping.rule != stored)
    throw BadInput("scale={} is too coarse for any rule but stored", to_text(grouping.scale));
  if (grouping.tail > 0 && grouping.place == Grouping::Place::apart)
    throw BadInput("a tail needs place=before or place=after");
  if (grouping.packing == Grouping::Packing::halves && grouping.bits() == 8)
    throw BadInput("packing=halves needs an element of 4 bits");
}

Grouping parse_grouping(std::string_view text) {
  Tuning given;
  from_text(text, given);
  Grouping grouping;
  for (const auto& [name, value] : given) {
    const auto field = std::ranges::find(grouping_fields(), name, &Option<Grouping>::name);
    if (field == grouping_fields().end())
      throw unknown_name("field of a format", name, names_of(grouping_fields()));
    field->set(grouping, value);
  }
  validate(grouping);
  return grouping;
}

const NamedFormat* find_named(const CacheFormat& format) {
  const auto found = std::ranges::find(named_formats(), format, &NamedFormat::format);
  return found == named_formats().end() ? nullptr : &*found;
}

}  // namespace

const std::vector<NamedFormat>& named_formats() {
  static const std::vector<NamedFormat> table = [] {
    std::vector<NamedFormat> rows{{"fp8_e5m2", DType::fp8_e5m2}};
    for (const auto& [name, fields] : std::initializer_list<std::pair<const char*, const char*>>{
             {"int8_per_token", "element=int8;rule=stored;least_scale=1e-6"},
             {"fp8_per_token", "element=fp8;rule=stored;least_scale=1e-6"},
             {"q8_0", "element=int8;group=32;scale=f16;place=before"},
             {"q4_0", "element=uint4;group=32;scale=f16;place=before;rule=extreme;packing=halves"},
             {"mlx8",
              "element=uint8;group=64;scale=like_q;place=apart;rule=range;least_scale=1e-7"},
             {"mlx4",
              "element=uint4;group=64;scale=like_q;place=apart;rule=range;least_scale=1e-7"},
             {"nvfp4", "element=e2m1;group=16;scale=fp8;place=apart;rule=stored"},
             {"fp8_ds_mla", "element=fp8;group=128;rule=stored;tail=64"}})
      rows.push_back({name, CacheFormat(parse_grouping(fields))});
    Features feature = custom_format;
    for (NamedFormat& row : rows) row.feature = feature <<= 1;
    return rows;
  }();
  return table;
}

Features feature_of(const CacheFormat& format) {
  if (!format.grouping && format.dtype != DType::fp8_e5m2) return 0;
  const NamedFormat* named = find_named(format);
  return named != nullptr ? named->feature : custom_format;
}

void from_text(std::string_view text, CacheFormat& format) {
  if (text.find('=') != std::string_view::npos) {
    format = CacheFormat(parse_grouping(text));
    return;
  }
  std::vector<NamedFormat> all;
  for (const DType plain : {DType::f32, DType::f16, DType::bf16, DType::fp8})
    all.push_back({to_text(plain), plain});
  all.insert(all.end(), named_formats().begin(), named_formats().end());
  format = all[parse_choice(text, names_of(all))].format;
}

std::string to_text(const CacheFormat& format) {
  if (!format.grouping) return to_text(format.dtype);
  if (const NamedFormat* named = find_named(format)) return named->name;
  std::vector<std::string> pairs;
  for (const Option<Grouping>& field : grouping_fields()) {
    const std::string value = field.get(*format.grouping);
    if (pairs.empty() || value != field.get({})) pairs.push_back(field.name + "=" + value);
  }
  return join(pairs, ";");
}

}  // namespace attnlab
