#pragma once

#include <boost/asio/io_context.hpp>
#include <thread>

namespace muster {

// Runs a context's handlers for as long as it lives. Declare it after all that they use.
class IoThread {
 public:
  explicit IoThread(boost::asio::io_context& context) : context_(context), thread_([&context] { context.run(); }) {}
  IoThread(const IoThread&) = delete;
  IoThread& operator=(const IoThread&) = delete;
  ~IoThread() {
    context_.stop();
    thread_.join();
  }

 private:
  boost::asio::io_context& context_;
  std::thread thread_;
};

}  // namespace muster
