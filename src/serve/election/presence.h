#pragma once

#include <string>

namespace muster::serve {

// A name for this process, by which others on the same machine or in the same pod can tell when it has ended. While
// it lives it holds an abstract socket of that name, which no one can connect to.
class Presence {
 public:
  Presence();
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;
  ~Presence();

  // HOST_PLACE_RANDOM. It is never used twice.
  const std::string& identity() const { return identity_; }
  // False where there is no telling.
  bool hasEnded(std::string_view other) const;

 private:
  // What all identities from this network namespace begin with. Empty if it cannot be known.
  std::string place_;
  std::string identity_;
  int socket_ = -1;
};

}  // namespace muster::serve
