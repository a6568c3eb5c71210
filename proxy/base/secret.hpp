// Bytes that cannot be printed or copied by accident, and are wiped when dropped.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace sallyport {

class Secret {
 public:
  Secret() = default;
  explicit Secret(std::string_view bytes);
  // Copies `text` and wipes it.
  static Secret take(std::string& text);
  Secret(Secret&& other) noexcept;
  Secret& operator=(Secret&& other) noexcept;
  ~Secret();

  // Every use of a secret's bytes goes through this name, so that a search finds them all.
  std::string_view reveal() const { return {bytes_.get(), size_}; }
  bool empty() const { return size_ == 0; }

 private:
  std::unique_ptr<char[]> bytes_;
  std::size_t size_ = 0;
};

// Overwrites the string's whole capacity and empties it.
void wipe(std::string& text);

}  // namespace sallyport
