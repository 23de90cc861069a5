#include <algorithm>
#include <utility>

#include "base/error.h"
#include "dialect/cel/expression.h"
#include "dialect/cel/functions.h"

namespace muster::dialect::cel {
namespace {

using Kind = Expression::Kind;

// In operations, and in items and bytes that they read.
constexpr int64_t kMostCost = 100'000;
// An error that && or || absorbs is dear, since it was thrown.
constexpr int64_t kCostOfAnError = 100;

class Evaluator {
 public:
  Value with(std::string_view name, const Value& value, const Expression& body) {
    const Scope scope{name, value, scope_};
    const Restorer restorer{scope_, std::exchange(scope_, &scope)};
    return run(body);
  }

 private:
  struct Scope {
    std::string_view name;
    const Value& value;
    const Scope* outer;
  };
  struct Restorer {
    const Scope*& current;
    const Scope* before;

    ~Restorer() { current = before; }
  };

  void spend(int64_t cost) {
    spent_ += cost;
    if (spent_ > kMostCost) fail("the expression costs more than {} steps", kMostCost);
  }

  // Lists can share their items, so a small one may unfold to any size.
  void weigh(const Value& value) {
    spend(value.as<std::string>() != nullptr ? 1 + std::ssize(*value.as<std::string>()) / 8 : 1);
    if (const auto* version = value.as<Version>()) {
      for (const std::string& part : version->preRelease) spend(1 + std::ssize(part) / 8);
    }
    if (const Optional* held = value.as<Optional>(); held != nullptr && *held) weigh(**held);
    if (const List* list = value.as<List>()) {
      for (const Value& item : **list) weigh(item);
    }
  }

  static bool truthOf(const Value& value) {
    if (value.as<bool>() == nullptr) fail("expected bool, found {}", value.typeName());
    return *value.as<bool>();
  }

  // One test that gives `decisive` settles the matter, even if others fail.
  template <typename Items, typename Test>
  Value anyGives(bool decisive, const Items& items, Test test) {
    std::exception_ptr failure;
    for (const auto& item : items) {
      try {
        if (truthOf(test(item)) == decisive) return {decisive};
      } catch (const Error&) {
        spend(kCostOfAnError);
        if (!failure) failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
    return {!decisive};
  }

  static std::optional<Value> find(const Value& container, const Value& key) {
    const List* list = container.as<List>();
    if (const auto* at = key.as<int64_t>(); list != nullptr && at != nullptr)
      return *at >= 0 && *at < std::ssize(**list) ? std::optional((**list)[*at]) : std::nullopt;
    const Map* map = container.as<Map>();
    if (map == nullptr || key.as<std::string>() == nullptr)
      fail("a {} cannot be indexed by a {}", container.typeName(), key.typeName());
    const auto found = (*map)->entries.find(*key.as<std::string>());
    if (found != (*map)->entries.end()) return found->second;
    return (*map)->lenient ? std::optional(Value{std::make_shared<const Fields>()}) : std::nullopt;
  }

  Value select(const Expression& expression) {
    const Value container = run(expression.operands[0]);
    const Value key = run(expression.operands[1]);
    const Optional* held = container.as<Optional>();
    const auto found = held == nullptr ? find(container, key) : *held ? find(**held, key) : std::nullopt;
    if (expression.kind == Kind::Has) return {found.has_value()};
    if (expression.kind == Kind::Lookup || held != nullptr)
      return {found ? std::make_shared<const Value>(*found) : Optional()};
    if (!found) fail("no such key: {:.60}", *call("string", {&key, 1}).as<std::string>());
    return *found;
  }

  Value comprehend(const Expression& expression) {
    const Value range = run(expression.operands[0]);
    weigh(range);
    std::vector<Value> items;
    if (const Map* map = range.as<Map>()) {
      for (const auto& [key, value] : (*map)->entries) items.push_back({key});
    } else if (const List* list = range.as<List>()) {
      items = **list;
    } else {
      fail("expected list or map, found {}", range.typeName());
    }
    const auto body = [&](const Value& item) { return with(expression.name, item, expression.operands[1]); };
    if (expression.kind == Kind::All || expression.kind == Kind::Exists)
      return anyGives(expression.kind == Kind::Exists, items, body);
    if (expression.kind == Kind::Transform) {
      for (Value& item : items) item = body(item);
    } else {
      std::erase_if(items, [&](const Value& item) { return !truthOf(body(item)); });
    }
    if (expression.kind == Kind::ExistsOne) return {items.size() == 1};
    return {std::make_shared<const std::vector<Value>>(std::move(items))};
  }

  std::vector<Value> runAll(const std::vector<Expression>& operands) {
    std::vector<Value> values;
    values.reserve(operands.size());
    for (const Expression& operand : operands) weigh(values.emplace_back(run(operand)));
    return values;
  }

  Value run(const Expression& expression) {
    spend(1);
    const std::vector<Expression>& operands = expression.operands;
    switch (expression.kind) {
      case Kind::Literal:
        weigh(expression.literal);
        return expression.literal;
      case Kind::Variable:
        for (const Scope* scope = scope_; scope != nullptr; scope = scope->outer) {
          if (scope->name == expression.name) return weigh(scope->value), scope->value;
        }
        fail("{:.60} has no value", expression.name);
      case Kind::ListOf:
        return {std::make_shared<const std::vector<Value>>(runAll(operands))};
      case Kind::Index:
      case Kind::Lookup:
      case Kind::Has:
        return select(expression);
      case Kind::And:
      case Kind::Or:
        return anyGives(expression.kind == Kind::Or, operands, [&](const Expression& operand) { return run(operand); });
      case Kind::Conditional:
        return run(operands[truthOf(run(operands[0])) ? 1 : 2]);
      case Kind::Bind:
        return with(expression.name, run(operands[0]), operands[1]);
      case Kind::Call:
        // Compiling a pattern is the dearest thing there is.
        if (expression.name.ends_with("matches")) spend(kMostCost / 200);
        return call(expression.name, runAll(operands));
      default:
        return comprehend(expression);
    }
  }

  const Scope* scope_ = nullptr;
  int64_t spent_ = 0;
};

}  // namespace

Value evaluate(const Expression& expression, std::string_view variable, const Value& value) {
  return Evaluator().with(variable, value, expression);
}

}  // namespace muster::dialect::cel
