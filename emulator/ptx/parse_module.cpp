// The top level of a module: variables, source files and the signatures of functions.
#include <charconv>
#include <utility>

#include "emulator/ptx/declarations.h"

namespace attnlab::emulator {
namespace {

std::vector<Variable> parse_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(") || lexer.accept(")")) return parameters;
  do {
    parameters.push_back(parse_variable(lexer));
  } while (lexer.accept(","));
  lexer.expect(")");
  return parameters;
}

Dim3 parse_extent(Lexer& lexer) {
  Dim3 extent{.x = uint32_t(lexer.integer())};
  if (lexer.accept(",")) extent.y = lexer.integer();
  if (lexer.accept(",")) extent.z = lexer.integer();
  return extent;
}

void parse_tuning(Lexer& lexer, Function& function) {
  while (lexer.peek().starts_with('.')) {
    if (lexer.accept(".maxntid")) {
      function.max_threads = parse_extent(lexer);
    } else if (lexer.accept(".reqntid")) {
      function.required_threads = parse_extent(lexer);
    } else if (lexer.accept(".reqnctapercluster")) {
      function.required_cluster = parse_extent(lexer);
    } else if (lexer.accept(".minnctapersm") || lexer.accept(".maxnreg") ||
               lexer.accept(".maxclusterrank")) {
      lexer.integer();
    } else if (lexer.accept(".pragma")) {
      lexer.skip_past(";");
    } else if (!lexer.accept(".noreturn") && !lexer.accept(".explicitcluster")) {
      lexer.fail("a function's body");
    }
  }
}

void parse_function(Lexer& lexer, Module& module) {
  Function function{.is_kernel = lexer.next() == ".entry"};
  function.results = parse_parameters(lexer);
  function.name = lexer.name();
  function.parameters = parse_parameters(lexer);
  parse_tuning(lexer, function);
  if (lexer.accept(";")) return;
  function.line = lexer.line();
  function.body = lexer.skip_braces();
  const std::string_view name = function.name;
  module.functions[name] = std::move(function);
}

void parse_file(Lexer& lexer, Module& module) {
  const auto index = uint32_t(lexer.integer());
  if (!lexer.peek().starts_with('"')) lexer.fail("a file name");
  const std::string_view quoted = lexer.next();
  module.files[index] = quoted.substr(1, quoted.size() - 2);
  while (lexer.accept(",")) lexer.integer();
}

}  // namespace

Module parse_module(std::string_view text) {
  Module module;
  Lexer lexer(text, 1);
  while (!lexer.at_end()) {
    if (lexer.accept(".version") || lexer.accept(".target") || lexer.accept(",")) {
      if (const std::string_view word = lexer.next(); word.starts_with("sm_"))
        std::from_chars(word.begin() + 3, word.end(), module.architecture);
    } else if (lexer.accept(".address_size")) {
      lexer.expect("64");
    } else if (lexer.accept(".file")) {
      parse_file(lexer, module);
    } else if (lexer.accept(".section")) {
      lexer.next();
      lexer.skip_braces();
    } else if (lexer.accept(".pragma")) {
      lexer.skip_past(";");
    } else if (lexer.peek() == ".entry" || lexer.peek() == ".func") {
      parse_function(lexer, module);
    } else if (at_variable(lexer)) {
      const Variable variable = parse_variable(lexer);
      module.variables[variable.name] = variable;
      lexer.expect(";");
    } else if (!lexer.accept(".visible") && !lexer.accept(".extern") && !lexer.accept(".weak") &&
               !lexer.accept(".common")) {
      lexer.fail("a declaration");
    }
  }
  return module;
}

}  // namespace attnlab::emulator
