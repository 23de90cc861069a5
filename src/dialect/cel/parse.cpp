#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "dialect/cel/expression.h"
#include "dialect/cel/functions.h"

namespace muster::dialect::cel {
namespace {

// The length is the API server's limit.
constexpr size_t kLongestExpression = size_t{10} * 1024;
constexpr int kDeepestExpression = 100;

bool isWordCharacter(char it) { return std::isalnum(static_cast<unsigned char>(it)) != 0 || it == '_'; }

bool isDigitAt(std::string_view text, size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; }

class Parser {
 public:
  Parser(std::string_view text, std::string_view variable) : rest_(text), variables_{std::string(variable)} {}

  Expression whole() {
    Expression parsed = conditional();
    skipSpace();
    if (!rest_.empty()) unexpected();
    return parsed;
  }

 private:
  using Kind = Expression::Kind;

  [[noreturn]] void unexpected() const {
    if (rest_.empty()) refuse("it ends too soon");
    refuse("the syntax at \"{:.20}\" is wrong or not supported", rest_);
  }

  void skipSpace() {
    for (;;) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n\f"), rest_.size()));
      if (!rest_.starts_with("//")) return;
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    }
  }

  bool take(std::string_view token) {
    skipSpace();
    if (!rest_.starts_with(token)) return false;
    if (isWordCharacter(token.back()) && rest_.size() > token.size() && isWordCharacter(rest_[token.size()]))
      return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!take(token)) unexpected();
  }

  std::string word() {
    skipSpace();
    std::string found(rest_.begin(), std::ranges::find_if_not(rest_, isWordCharacter));
    if (found.empty() || isDigitAt(found, 0)) unexpected();
    rest_.remove_prefix(found.size());
    return found;
  }

  static Expression node(Kind kind, std::string name, std::vector<Expression> operands) {
    Expression made{kind, std::move(name), std::move(operands)};
    for (const Expression& operand : made.operands) made.height = std::max(made.height, operand.height + 1);
    if (made.height > kDeepestExpression) refuse("it nests more than {} deep", kDeepestExpression);
    if (kind == Kind::Call && !isFunction(made.name, made.operands.size())) {
      const bool method = made.name.starts_with('.');
      refuse("the function {:.60}() with {} arguments is not supported", made.name.substr(method ? 1 : 0),
             made.operands.size() - (method ? 1 : 0));
    }
    return made;
  }

  // A list in braces would copy them.
  template <typename... Operands>
  static std::vector<Expression> listed(Operands... operands) {
    std::vector<Expression> list;
    (list.push_back(std::move(operands)), ...);
    return list;
  }

  static Expression literal(Value value) { return {.literal = std::move(value)}; }

  Expression conditional() {
    if (++depth_ > kDeepestExpression) refuse("it nests more than {} deep", kDeepestExpression);
    Expression parsed = logical(Kind::Or);
    if (take("?")) {
      Expression chosen = logical(Kind::Or);
      require(":");
      parsed = node(Kind::Conditional, {}, listed(std::move(parsed), std::move(chosen), conditional()));
    }
    --depth_;
    return parsed;
  }

  Expression logical(Kind kind) {
    std::vector<Expression> operands;
    do {
      operands.push_back(kind == Kind::Or ? logical(Kind::And) : binary(0));
    } while (take(kind == Kind::Or ? "||" : "&&"));
    return operands.size() == 1 ? std::move(operands.front()) : node(kind, {}, std::move(operands));
  }

  Expression binary(size_t level) {
    static const std::vector<std::vector<std::string_view>> kOperators{
        {"==", "!=", "<=", ">=", "<", ">", "in"}, {"+", "-"}, {"*", "/", "%"}};
    if (level == kOperators.size()) return unary();
    for (Expression left = binary(level + 1);;) {
      const auto found = std::ranges::find_if(kOperators[level], [&](std::string_view it) { return take(it); });
      if (found == kOperators[level].end()) return left;
      left = node(Kind::Call, std::string(*found), listed(std::move(left), binary(level + 1)));
    }
  }

  Expression unary() {
    std::string signs;
    for (skipSpace(); rest_.starts_with('!') || (rest_.starts_with('-') && !isDigitAt(rest_, 1)); skipSpace()) {
      signs += rest_.front();
      rest_.remove_prefix(1);
    }
    Expression operand = member();
    for (; !signs.empty(); signs.pop_back()) operand = node(Kind::Call, {signs.back()}, listed(std::move(operand)));
    return operand;
  }

  Expression member() {
    for (Expression left = primary();;) {
      if (take("[")) {
        const Kind kind = take("?") ? Kind::Lookup : Kind::Index;
        left = node(kind, {}, listed(std::move(left), conditional()));
        require("]");
      } else if (take(".")) {
        const Kind kind = take("?") ? Kind::Lookup : Kind::Index;
        const std::string name = word();
        left = kind == Kind::Index && take("(") ? method(std::move(left), name)
                                                : node(kind, name, listed(std::move(left), literal({name})));
      } else {
        return left;
      }
    }
  }

  std::vector<Expression> arguments(std::vector<Expression> operands, std::string_view closer) {
    while (!take(closer)) {
      operands.push_back(conditional());
      if (take(",")) continue;
      require(closer);
      break;
    }
    return operands;
  }

  // The rest of a macro, in which the name is a variable.
  Expression scoped(Kind kind, const std::string& name, Expression source) {
    require(",");
    variables_.push_back(name);
    Expression body = conditional();
    variables_.pop_back();
    require(")");
    return node(kind, name, listed(std::move(source), std::move(body)));
  }

  Expression method(Expression receiver, const std::string& name) {
    static const std::map<std::string_view, Kind> kMacros{{"all", Kind::All},
                                                          {"exists", Kind::Exists},
                                                          {"exists_one", Kind::ExistsOne},
                                                          {"filter", Kind::Filter},
                                                          {"map", Kind::Transform}};
    if (const auto macro = kMacros.find(name); macro != kMacros.end())
      return scoped(macro->second, word(), std::move(receiver));
    return node(Kind::Call, "." + name, arguments(listed(std::move(receiver)), ")"));
  }

  Expression primary() {
    if (take("(")) {
      Expression inner = conditional();
      require(")");
      return inner;
    }
    if (take("[")) return node(Kind::ListOf, {}, arguments({}, "]"));
    if (isDigitAt(rest_, rest_.starts_with('-') || rest_.starts_with('.') ? 1 : 0)) return number();
    const size_t quoteAt = rest_.starts_with('r') || rest_.starts_with('R') ? 1 : 0;
    if (rest_.find_first_of("'\"") == quoteAt) return text(quoteAt > 0);
    return named(word());
  }

  Expression named(const std::string& name) {
    if (name == "true" || name == "false") return literal({name == "true"});
    if (take("(")) {
      std::vector<Expression> operands = arguments({}, ")");
      if (name != "has") return node(Kind::Call, name, std::move(operands));
      if (operands.size() != 1 || operands[0].kind != Kind::Index || operands[0].name.empty())
        refuse("has() takes one field, such as has(a.b)");
      return node(Kind::Has, {}, std::move(operands[0].operands));
    }
    if (std::ranges::count(variables_, name) > 0) return {Kind::Variable, name};
    if (name != "cel" || !take(".") || !take("bind")) refuse("the name {:.60} is not supported", name);
    require("(");
    const std::string variable = word();
    require(",");
    return scoped(Kind::Bind, variable, conditional());
  }

  Expression number() {
    const bool hexadecimal = rest_.starts_with("0x");
    const char* begin = rest_.data() + (hexadecimal ? 2 : 0);
    const char* end = rest_.data() + rest_.size();
    int64_t integer = 0;
    double fraction = 0;
    const auto whole = std::from_chars(begin, end, integer, hexadecimal ? 16 : 10);
    const auto real = std::from_chars(begin, end, fraction);
    // The dot of "1.size()" belongs to no number.
    const bool isReal = !hexadecimal && real.ptr > whole.ptr && real.ptr[-1] != '.';
    const auto [stop, error] = isReal ? real : whole;
    if (error != std::errc() || (stop != end && isWordCharacter(*stop))) unexpected();
    rest_.remove_prefix(stop - rest_.data());
    return literal(isReal ? Value{fraction} : Value{integer});
  }

  Expression text(bool raw) {
    constexpr std::string_view kEscapes = "abfnrtv\\?\"'`";
    constexpr std::string_view kEscaped = "\a\b\f\n\r\t\v\\?\"'`";
    rest_.remove_prefix(raw ? 1 : 0);
    std::string quote(3, rest_.front());
    if (!rest_.starts_with(quote)) quote.resize(1);
    std::string content;
    for (rest_.remove_prefix(quote.size()); !rest_.starts_with(quote); rest_.remove_prefix(1)) {
      if (rest_.empty() || (quote.size() == 1 && rest_.front() == '\n')) refuse("a string is not closed");
      if (raw || rest_.front() != '\\') {
        content += rest_.front();
        continue;
      }
      const size_t escape = rest_.size() > 1 ? kEscapes.find(rest_[1]) : std::string_view::npos;
      if (escape == std::string_view::npos) unexpected();
      content += kEscaped[escape];
      rest_.remove_prefix(1);
    }
    rest_.remove_prefix(quote.size());
    return literal({std::move(content)});
  }

  std::string_view rest_;
  std::vector<std::string> variables_;
  int depth_ = 0;
};

}  // namespace

Expression parse(std::string_view text, std::string_view variable) {
  if (text.size() > kLongestExpression) refuse("it is longer than {} bytes", kLongestExpression);
  return Parser(text, variable).whole();
}

}  // namespace muster::dialect::cel
