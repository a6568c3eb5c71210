// A temporary folder for tests of stored state, and short ways to look at results.
#pragma once

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "proxy/base/file.hpp"

namespace sallyport {

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().message;
}

class Scratch : public testing::Test {
 public:
  Scratch() {
    if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make a temporary folder");
    state = folder + "/state";
  }
  ~Scratch() override {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

 protected:
  static std::string content_of(const std::string& path) { return must(read_file(path, 64 << 20)); }
  static std::string put(const std::string& path, std::string_view content) {
    must(write_file_atomically(path, content, 0600));
    return path;
  }
  static unsigned mode_of(const std::string& path) {
    return static_cast<unsigned>(std::filesystem::status(path).permissions());
  }

  std::string folder = testing::TempDir() + "sallyport-XXXXXX";
  std::string state;
};

}  // namespace sallyport
