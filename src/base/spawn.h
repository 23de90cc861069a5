#pragma once

#include <unistd.h>

#include <array>
#include <string>
#include <utility>
#include <vector>

// For callers that follow a child's output as it comes. Others want base/process.h.
namespace muster {

class OwnedDescriptor {
 public:
  explicit OwnedDescriptor(int descriptor) : descriptor_(descriptor) {}
  OwnedDescriptor(OwnedDescriptor&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~OwnedDescriptor() { reset(); }

  int get() const { return descriptor_; }
  void reset() {
    if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
  }

 private:
  int descriptor_;
};

struct Pipe {
  OwnedDescriptor reader;
  OwnedDescriptor writer;
};

Pipe makePipe();

struct ChildSetup {
  // Its standard input, output and error.
  std::array<int, 3> streams;
  // NAME=value, on top of this process's own.
  std::vector<std::string> environment;
  // A terminal on its standard input becomes that session's.
  bool ownSession = false;
  bool endsWithParent = true;
  // What it takes this machine's name to be, where the system allows a namespace for that.
  std::string hostname;
};

// Returns the child's id, for the caller to wait for. Throws Error if it cannot be started.
int spawn(const std::vector<std::string>& arguments, const ChildSetup& setup);
// From the status that waitpid gives: 128 + N after signal N.
int exitCodeOf(int status);

}  // namespace muster
