#include "emulator/decode/compiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "emulator/decode/frame.h"
#include "emulator/instructions/family.h"

namespace attnlab::emulator {
namespace {

/// Inlining can make a program exponentially larger than its text.
constexpr size_t max_instructions = 1 << 20, max_call_depth = 256;

class Compiler {
 public:
  explicit Compiler(const PlacedModule& module) : module_(module), layout_(module, program_) {}

  Program compile(const Function& kernel) && {
    program_.name = kernel.name;
    program_.files = module_.syntax.files;
    std::vector<Placement> parameters;
    for (const Variable& parameter : kernel.parameters) {
      parameters.push_back(layout_.place_kernel_parameter(parameter));
    }
    emit_function(kernel, parameters, std::nullopt);
    emit({.execute = [](Warp& warp) { warp.exit(); }}, {}, {.falls_through = false});
    rank_basic_blocks(program_, flows_);
    if (std::ranges::none_of(program_.register_uses, &RegisterUse::lends))
      program_.register_uses = {};
    return std::move(program_);
  }

 private:
  void emit(Instruction instruction, Origin origin, Flow flow, RegisterUse use = {}) {
    origin.leaves = !flow.falls_through;
    program_.code.push_back(std::move(instruction));
    program_.origins.push_back(origin);
    program_.register_uses.push_back(std::move(use));
    flows_.push_back(std::move(flow));
  }

  /// Returns the index that the body's first location has in the program.
  uint32_t add_locations(const Body& body, std::optional<uint32_t> call) {
    const uint32_t first = program_.locations.size();
    for (SourceLocation location : body.locations) {
      location.caller = location.caller ? first + *location.caller : call;
      program_.locations.push_back(location);
    }
    return first;
  }

  void emit_function(const Function& function, const std::vector<Placement>& signature,
                     std::optional<uint32_t> call) {
    const auto [parsed, is_new] = bodies_.try_emplace(&function);
    if (is_new) parsed->second = parse_body(function);
    const Body& body = parsed->second;
    const uint64_t stack_top = layout_.stack_top();
    const uint32_t first_location = add_locations(body, call);
    Frame frame(layout_, body, signature, program_.labels.size());
    program_.labels.resize(frame.end_label() + 1);

    call_chain_.push_back(&function);
    std::vector<uint32_t> starts;
    for (const Statement& statement : body.statements) {
      starts.push_back(program_.code.size());
      emit_statement(frame, statement, first_location + statement.location);
      frame.finish_statement(starts.size() - 1);
    }
    starts.push_back(program_.code.size());
    call_chain_.pop_back();

    for (size_t label = 0; label < body.labels.size(); ++label) {
      program_.labels[frame.label(label)] = starts[body.labels[label]];
    }
    program_.labels[frame.end_label()] = starts.back();
    layout_.unwind_stack(stack_top);
  }

  struct Inlining {
    const Function* callee = nullptr;
    std::vector<Placement> signature;
  };

  void emit_statement(Frame& frame, const Statement& statement, uint32_t location) {
    Instruction instruction;
    Origin origin{.location = location, .line = statement.line};
    Inlining inlining;
    Flow flow;
    RegisterUse use;
    try {
      if (++statements_ > max_instructions || call_chain_.size() > max_call_depth) {
        throw CodeError(fmt::format("more than {} instructions, or calls more than {} deep",
                                    max_instructions, max_call_depth));
      }
      const Opcode& opcode = find_opcode(statement.opcode);
      Decoder decoder(frame, statement, opcode.name);
      if (statement.guard) instruction.guard = decoder.predicate(*statement.guard);
      if (opcode.name == "call") inlining = plan_inlining(decoder);
      if (inlining.callee == nullptr) instruction.execute = opcode.decode(decoder);
      decoder.finish();
      flow = decoder.flow();
      use = decoder.register_use();
      origin.opcode = opcode.name;
    } catch (const CodeError& error) {
      const bool has_source = program_.files.contains(program_.locations[location].file);
      throw CodeError(fmt::format("{}, at {}line {} of the PTX", error.what(),
                                  has_source ? program_.describe(origin) + ", " : "", origin.line));
    }
    if (inlining.callee == nullptr) {
      emit(std::move(instruction), origin, std::move(flow), std::move(use));
    } else {
      emit_call(inlining, std::move(instruction), origin);
    }
  }

  /// Nothing is copied: the callee's results and parameters alias the caller's `.param` variables.
  Inlining plan_inlining(Decoder& decoder) const {
    const Call call = decode_call(decoder);
    const auto found = module_.syntax.functions.find(call.callee);
    if (found == module_.syntax.functions.end()) return {};
    const Function& callee = found->second;
    if (std::find(call_chain_.begin(), call_chain_.end(), &callee) != call_chain_.end()) {
      decoder.refuse(fmt::format("recursion ({}) is not supported", short_name(callee.name)));
    }
    if (call.results.size() != callee.results.size() ||
        call.arguments.size() != callee.parameters.size()) {
      decoder.refuse("the arguments do not match the function");
    }
    Inlining inlining{.callee = &callee};
    for (const auto& offsets : {call.results, call.arguments}) {
      for (const uint64_t offset : offsets) inlining.signature.push_back({Space::local, offset});
    }
    return inlining;
  }

  void emit_call(const Inlining& inlining, Instruction call, Origin origin) {
    const uint32_t after = program_.labels.size();
    program_.labels.emplace_back();
    if (call.guard) {
      call.guard->negated = !call.guard->negated;
      call.execute = [after](Warp& warp) { warp.jump(warp.active(), after); };
      emit(std::move(call), origin, {.labels = {after}, .falls_through = false});
    }
    emit_function(*inlining.callee, inlining.signature, origin.location);
    program_.labels[after] = program_.code.size();
  }

  const PlacedModule& module_;
  Program program_;
  Layout layout_;
  std::vector<Flow> flows_;
  size_t statements_ = 0;
  std::map<const Function*, Body> bodies_;
  std::vector<const Function*> call_chain_;
};

}  // namespace

Program compile(const PlacedModule& module, const Function& kernel) {
  return Compiler(module).compile(kernel);
}

}  // namespace attnlab::emulator
