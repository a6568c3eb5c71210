// The random text of tokens and proxy logins.
#pragma once

#include <string>
#include <string_view>

namespace sallyport::session {

// `prefix`, then a mark that `without_tokens` can find, then 148 random bits.
std::string new_token(std::string_view prefix);
bool has_token_shape(std::string_view text);
// For audit events: `text` with each token blanked. The result is `text` itself or lives in `storage`.
std::string_view without_tokens(std::string_view text, std::string& storage);

}  // namespace sallyport::session
