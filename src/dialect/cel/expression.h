#pragma once

#include "dialect/cel/value.h"

// The part of the Common Expression Language that device selectors use. docs/devices.md lists it.
namespace muster::dialect::cel {

struct Expression {
  enum class Kind {
    Literal,
    Variable,
    ListOf,
    // The operands are a container and a key. Lookup gives an optional, and Has a bool.
    Index,
    Lookup,
    Has,
    And,
    Or,
    Conditional,
    // `name` stands for the first operand's value, or for each of its items, inside the second.
    Bind,
    All,
    Exists,
    ExistsOne,
    Filter,
    Transform,
    // A function or operator. A receiver is its first operand.
    Call,
  };

  Kind kind = Kind::Literal;
  std::string name;
  std::vector<Expression> operands;
  Value literal;
  int height = 1;
};

// Throws InputError, naming what is malformed or not supported. `variable` is the one free variable.
Expression parse(std::string_view text, std::string_view variable);
// Throws Error where CEL gives an error, and when the expression costs too much.
Value evaluate(const Expression& expression, std::string_view variable, const Value& value);

}  // namespace muster::dialect::cel
