// A function's body: statements, with their names resolved through the nested scopes.
#include <array>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "emulator/ptx/declarations.h"

namespace attnlab::emulator {
namespace {

constexpr uint64_t max_registers = 1 << 22;

class BodyParser {
 public:
  explicit BodyParser(const Function& function) : lexer_(function.body, function.line) {
    for (const Variable& result : function.results) declare(result);
    for (const Variable& parameter : function.parameters) declare(parameter);
  }

  Body parse() && {
    while (!lexer_.at_end()) parse_item();
    // Names are resolved last, since a label may be used before it is declared.
    for (size_t index = 0; index < body_.statements.size(); ++index) {
      Statement& statement = body_.statements[index];
      if (statement.guard) resolve(*statement.guard, statement_scopes_[index]);
      for (Operand& operand : statement.operands) {
        const auto table = branch_targets_.find(operand.name);
        if (table != branch_targets_.end()) operand = table->second;
        resolve(operand, statement_scopes_[index]);
      }
    }
    return std::move(body_);
  }

 private:
  struct Binding {
    Operand::Kind kind;
    size_t index;
    size_t count = 1;
  };
  struct Scope {
    std::optional<size_t> parent;
    std::unordered_map<std::string_view, Binding> names;
    /// Numbered registers, such as `%r<9>`, by their prefix.
    std::unordered_map<std::string_view, Binding> ranges;
  };
  /// File, line and column.
  using Position = std::array<uint64_t, 3>;

  void parse_item() {
    if (lexer_.accept("{")) {
      scopes_.push_back({.parent = scope_});
      scope_ = scopes_.size() - 1;
    } else if (lexer_.accept("}")) {
      scope_ = scopes_[scope_].parent.value_or(0);
    } else if (lexer_.accept(".loc")) {
      parse_location();
    } else if (lexer_.accept(".reg")) {
      parse_registers();
    } else if (lexer_.accept(".pragma") || lexer_.accept(".callprototype")) {
      lexer_.skip_past(";");
    } else if (lexer_.accept(".branchtargets")) {
      parse_branch_targets();
    } else if (at_variable(lexer_)) {
      declare(parse_variable(lexer_));
    } else if (!lexer_.accept(";")) {
      parse_statement_or_label();
    }
  }

  void declare(const Variable& variable) {
    scopes_[scope_].names[variable.name] = {Operand::Kind::variable, body_.variables.size()};
    body_.variables.push_back(variable);
  }

  void parse_registers() {
    const auto type = lexer_.at_end() ? std::nullopt : type_named(lexer_.peek().substr(1));
    if (!type) lexer_.fail("a register's type");
    lexer_.next();
    do {
      const std::string_view name = lexer_.name();
      Binding binding{Operand::Kind::reg, body_.registers.size()};
      if (lexer_.accept("<")) {
        binding.count = lexer_.integer();
        if (binding.count > max_registers - std::min(binding.index, max_registers))
          lexer_.fail("fewer registers");
        lexer_.expect(">");
        scopes_[scope_].ranges[name] = binding;
      } else {
        scopes_[scope_].names[name] = binding;
      }
      body_.registers.resize(binding.index + binding.count, *type);
    } while (lexer_.accept(","));
  }

  Position parse_position() { return {lexer_.integer(), lexer_.integer(), lexer_.integer()}; }

  void parse_location() {
    // LLVM counts the lines of an inline statement on from the source's, where Triton has just one.
    const bool is_counted_on = lexer_.is_in_inline_assembly();
    const Position position = parse_position();
    SourceLocation location{.file = uint32_t(position[0]), .line = uint32_t(position[1])};
    if (lexer_.accept(",")) {
      lexer_.skip_past("inlined_at");
      const Position call = parse_position();
      if (!latest_at_.contains(call)) add_location(call, {uint32_t(call[0]), uint32_t(call[1])});
      location.caller = latest_at_[call];
    }
    // Line 0 marks code that the compiler merged or moved; the line before it is the best guess.
    if (location.line != 0 && !is_counted_on) location_ = add_location(position, location);
  }

  uint32_t add_location(const Position& position, const SourceLocation& location) {
    body_.locations.push_back(location);
    return latest_at_[position] = body_.locations.size() - 1;
  }

  void parse_branch_targets() {
    if (last_label_.empty()) lexer_.fail("a label before .branchtargets");
    Operand& targets = branch_targets_[last_label_] = {.kind = Operand::Kind::list};
    do {
      targets.items.push_back(parse_value(lexer_));
    } while (lexer_.accept(","));
  }

  void parse_statement_or_label() {
    Statement statement{.location = location_, .line = lexer_.line()};
    if (lexer_.accept("@")) statement.guard = parse_scalar();
    statement.opcode = lexer_.name();
    if (lexer_.accept(":")) {
      last_label_ = statement.opcode;
      scopes_[scope_].names[last_label_] = {Operand::Kind::label, body_.labels.size()};
      body_.labels.push_back(body_.statements.size());
      return;
    }
    statement.operands = parse_operands(";");
    body_.statements.push_back(std::move(statement));
    statement_scopes_.push_back(scope_);
  }

  std::vector<Operand> parse_operands(std::string_view closer) {
    std::vector<Operand> operands;
    if (lexer_.accept(closer)) return operands;
    const bool in_list = closer == "}" || closer == ")";
    do {
      if (closer == "]" && lexer_.peek() == "[") lexer_.fail("an address");
      operands.push_back(in_list ? parse_scalar() : parse_operand());
    } while (lexer_.accept(","));
    lexer_.expect(closer);
    return operands;
  }

  Operand parse_operand() {
    if (lexer_.accept("{")) return {.kind = Operand::Kind::list, .items = parse_operands("}")};
    if (lexer_.accept("(")) return {.kind = Operand::Kind::list, .items = parse_operands(")")};
    if (lexer_.accept("[")) {
      return {.kind = Operand::Kind::address, .items = parse_operands("]")};
    }
    Operand first = parse_scalar();
    if (!lexer_.accept("|")) return first;
    return {.kind = Operand::Kind::pair, .items = {first, parse_scalar()}};
  }

  Operand parse_scalar() {
    if (lexer_.accept("_")) return {.kind = Operand::Kind::sink};
    const bool negated = lexer_.accept("!");
    Operand operand = parse_value(lexer_);
    operand.negated = negated;
    return operand;
  }

  static std::optional<Binding> find(const Scope& scope, std::string_view name) {
    if (const auto found = scope.names.find(name); found != scope.names.end()) return found->second;
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    const auto range = scope.ranges.find(name.substr(0, digits));
    if (range == scope.ranges.end()) return std::nullopt;
    size_t number = range->second.count;
    std::from_chars(name.data() + digits, name.data() + name.size(), number);
    if (number >= range->second.count) return std::nullopt;
    return Binding{Operand::Kind::reg, range->second.index + number};
  }

  void resolve(Operand& operand, size_t innermost) const {
    for (Operand& item : operand.items) resolve(item, innermost);
    if (operand.kind != Operand::Kind::symbol) return;
    for (std::optional<size_t> scope = innermost; scope; scope = scopes_[*scope].parent) {
      if (const std::optional<Binding> binding = find(scopes_[*scope], operand.name)) {
        operand.kind = binding->kind;
        operand.value = binding->index;
        return;
      }
    }
  }

  Lexer lexer_;
  Body body_;
  std::vector<Scope> scopes_{1};
  size_t scope_ = 0;
  std::vector<size_t> statement_scopes_;
  std::string_view last_label_;
  std::map<std::string_view, Operand> branch_targets_;
  uint32_t location_ = 0;
  std::map<Position, uint32_t> latest_at_;
};

}  // namespace

Body parse_body(const Function& function) { return BodyParser(function).parse(); }

}  // namespace attnlab::emulator
