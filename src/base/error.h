#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace muster {

// A failure with a message for the user. Exit code 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Bad usage or input. Exit code 2. Code that sees only a value gives the line; whoever opened the file adds its name.
class InputError : public Error {
 public:
  explicit InputError(const std::string& message, int line = 0) : Error(message), line_(line) {}

  int line() const { return line_; }
  InputError inFile(std::string_view file) const {
    return InputError(line_ > 0 ? fmt::format("{}:{}: {}", file, line_, what()) : fmt::format("{}: {}", file, what()));
  }

 private:
  int line_;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void refuseAt(int line, fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...), line);
}

}  // namespace muster
