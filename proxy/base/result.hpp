// A value or the error that took its place.
#pragma once

#include <string>
#include <type_traits>
#include <utility>
#include <variant>

namespace sallyport {

// A failure told in a sentence for the user. It never holds a secret.
struct Error {
  std::string message;
};

struct Done {};

template <class T, class E = Error>
class [[nodiscard]] Result {
 public:
  template <class U = T>
    requires(std::is_convertible_v<U &&, T> && !std::is_same_v<std::remove_cvref_t<U>, E> &&
             !std::is_same_v<std::remove_cvref_t<U>, Result>)
  Result(U&& value) : state_(std::in_place_index<0>, std::forward<U>(value)) {}
  Result(E error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &std::get<0>(state_); }
  const T* operator->() const { return &std::get<0>(state_); }
  const E& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, E> state_;
};

using Status = Result<Done>;

}  // namespace sallyport
