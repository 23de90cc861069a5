#pragma once

#include "dialect/history/use.h"

// What `muster usage` prints.
namespace muster::report {

class Usage {
 public:
  // `by` is "queue", "namespace", "job", "user" or "model".
  Usage(const dialect::UseReport& use, std::string by);

  bool empty() const { return rows_.empty(); }
  std::string table() const;
  std::string csv() const;
  manifest::Value value() const;

 private:
  struct Row {
    std::string name;
    int64_t attempts = 0;
    // GPU hours, those of them that were borrowed, and the same for TPUs.
    std::array<double, 4> hours{};

    void add(const dialect::UseRow& use);
  };

  std::string by_;
  std::vector<Row> rows_;
  Row total_;
  Time from_;
  Time to_;
  int64_t running_;
  std::vector<std::string> warnings_;
};

}  // namespace muster::report
