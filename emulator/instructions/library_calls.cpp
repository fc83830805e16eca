// Calls of the functions that the driver supplies: those behind `printf` and `assert`.
#include <fmt/format.h>

#include <cstdio>
#include <cstring>
#include <string>

#include "emulator/instructions/family.h"
#include "emulator/machine/access.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

/// One lane's view of memory, through generic addresses.
struct LaneReader {
  Warp& warp;
  int lane;

  template <class T>
  T at(uint64_t address) const {
    T value;
    read_generic(warp, lane, address, &value, sizeof value);
    return value;
  }
  uint64_t pointer_argument(const Call& call, size_t index) const {
    return at<uint64_t>(generic_base(Space::local) + call.arguments[index]);
  }
  std::string string_at(uint64_t address) const {
    std::string text;
    while (const char c = at<char>(address++)) text += c;
    return text;
  }
};

/// Formats for `vprintf`, whose values lie one after another, each aligned to its size.
class DeviceFormatter {
 public:
  DeviceFormatter(LaneReader reader, uint64_t values) : reader_(reader), next_(values) {}

  std::string format(const std::string& pattern) {
    std::string text;
    for (size_t position = 0; position < pattern.size(); ++position) {
      const size_t last = pattern[position] == '%'
                              ? pattern.find_first_not_of("#0- +123456789.*hlz", position + 1)
                              : std::string::npos;
      if (last == std::string::npos) {
        text += pattern[position];
      } else {
        text += convert(pattern.substr(position, last + 1 - position));
        position = last;
      }
    }
    return text;
  }
  int32_t values_used() const { return used_; }

 private:
  template <class T>
  T take() {
    ++used_;
    next_ = align_up(next_, sizeof(T)) + sizeof(T);
    return reader_.at<T>(next_ - sizeof(T));
  }

  template <class T>
  static std::string print(const std::string& specifier, T value) {
    std::string text(std::max(0, std::snprintf(nullptr, 0, specifier.c_str(), value)), '\0');
    std::snprintf(text.data(), text.size() + 1, specifier.c_str(), value);
    return text;
  }

  std::string convert(std::string specifier) {
    for (size_t star = 0; (star = specifier.find('*')) != std::string::npos;) {
      specifier.replace(star, 1, std::to_string(take<int32_t>()));
    }
    const auto is_one_of = [&](const char* letters) {
      return std::strchr(letters, specifier.back()) != nullptr;
    };
    const bool is_long = specifier.find_first_of("lz") != std::string::npos;
    if (is_one_of("diouxXc"))
      return is_long ? print(specifier, take<int64_t>()) : print(specifier, take<int32_t>());
    if (is_one_of("aAeEfFgG")) return print(specifier, take<double>());
    if (is_one_of("p")) return print(specifier, take<void*>());
    if (is_one_of("s") && !is_long) {
      const auto address = take<uint64_t>();
      return print(specifier, address == 0 ? "(null)" : reader_.string_at(address).c_str());
    }
    return specifier == "%%" ? "%" : specifier;
  }

  LaneReader reader_;
  uint64_t next_;
  int32_t used_ = 0;
};

void print_from_device(Warp& warp, const Call& call) {
  warp.cluster().require_order();
  for (const int lane : Lanes(warp.active())) {
    const LaneReader reader{warp, lane};
    DeviceFormatter formatter(reader, reader.pointer_argument(call, 1));
    const std::string text = formatter.format(reader.string_at(reader.pointer_argument(call, 0)));
    if (warp.cluster().prints()) std::fwrite(text.data(), 1, text.size(), stdout);
    const int32_t used = formatter.values_used();
    std::memcpy(warp.local_memory(lane) + call.results[0], &used, sizeof used);
  }
}

void fail_assertion(Warp& warp, const Call& call) {
  const LaneReader reader{warp, first_lane(warp.active())};
  warp.fail(FaultKind::failed_assertion, reader.lane,
            reader.string_at(reader.pointer_argument(call, 0)));
}

Execute decode_library_call(Decoder& decoder) {
  const Call call = decode_call(decoder);
  if (call.callee == "vprintf" && call.arguments.size() == 2 && call.results.size() == 1) {
    return [call](Warp& warp) { print_from_device(warp, call); };
  }
  if (call.callee == "__assertfail" && !call.arguments.empty()) {
    return [call](Warp& warp) { fail_assertion(warp, call); };
  }
  decoder.refuse(fmt::format("{} is not defined in this module", demangle(call.callee)));
}

}  // namespace

Call decode_call(Decoder& decoder) {
  decoder.take("uni");
  Call call;
  size_t next = 0;
  const auto take_list = [&](std::vector<uint64_t>& offsets) {
    if (next == decoder.operand_count() || decoder.operand(next).kind != Operand::Kind::list)
      return;
    for (const Operand& item : decoder.operand(next++).items)
      offsets.push_back(decoder.local_offset(item));
  };
  take_list(call.results);
  const Operand& callee = decoder.operand(next++);
  if (callee.kind != Operand::Kind::symbol)
    decoder.refuse("calls through pointers are not supported");
  call.callee = callee.name;
  take_list(call.arguments);
  return call;
}

Family library_call_family() { return {{"call", decode_library_call}}; }

}  // namespace attnlab::emulator
