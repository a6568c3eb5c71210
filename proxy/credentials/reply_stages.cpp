#include "proxy/credentials/reply_stages.hpp"

namespace sallyport::credentials {

std::string_view Watch::masked(std::string_view text, http::Fields& owner, std::string_view where) {
  if (!needles.found_in(text)) return text;
  std::string copy(text);
  needles.mask(copy);
  found(where);
  return owner.keep(copy);
}

void Watch::mask(http::Fields& fields, std::string_view where) {
  for (http::Field& field : fields.list) {
    field.name = masked(field.name, fields, where);
    field.value = masked(field.value, fields, where);
  }
}

http::Piece Watch::finished(std::string_view bytes, const http::Piece& original) {
  if (original.trailers != nullptr) mask(*original.trailers, "trailers");
  return {bytes, original.last, original.trailers};
}

Task<Outcome<http::Piece>> PlainStage::read() {
  const auto piece = co_await from_.read();
  if (!piece) co_return piece;
  const std::string_view bytes = redactor_.feed(piece->bytes, piece->last);
  if (redactor_.found()) watch_.found("body");
  co_return watch_.finished(bytes, *piece);
}

Task<Outcome<bool>> WholeBody::fill(http::Source& from, std::size_t most) {
  for (;;) {
    const auto piece = co_await from.read();
    if (!piece) co_return piece.error();
    if (piece->bytes.size() > most - bytes.size()) co_return false;
    if (const std::size_t needed = bytes.size() + piece->bytes.size(); needed > bytes.capacity()) {
      std::string larger;  // Growing in place would leave a copy unwiped.
      larger.reserve(std::max(needed, std::min(most, 2 * bytes.size())));
      larger += bytes;
      wipe(bytes);
      bytes.swap(larger);
    }
    bytes += piece->bytes;
    trailers_ = piece->trailers;
    if (piece->last) co_return true;
  }
}

Task<Outcome<http::Piece>> WholeBody::read() {
  co_return http::Piece{bytes, true, trailers_};
}

}  // namespace sallyport::credentials
