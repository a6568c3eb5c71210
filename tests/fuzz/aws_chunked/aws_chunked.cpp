// A request signed for AWS, as a Message whose line is the target and whose body is aws-chunked, with `@` for each
// signature. However the body is cut, it is refused, or comes out as if the real key had signed it.
#include <cstdlib>

#include "proxy/credentials/aws_chunks.hpp"
#include "proxy/credentials/aws_claim.hpp"
#include "tests/credentials/pieces.hpp"
#include "tests/fuzz/support/harness.hpp"

namespace sallyport::fuzz {
namespace {

namespace aws = credentials::aws;

aws::Signer signer(std::string_view key) {
  aws::Signer made(key, {"20130524T000000Z", "us-east-1", "s3"});
  made.chain_to(std::string(64, '0'));
  return made;
}

// What a client with `key` would send.
std::string signed_with(std::string_view key, std::string_view rest) {
  aws::Signer chain = signer(key);
  std::string out, trailers;
  bool in_trailers = false;
  while (!rest.empty()) {
    const std::size_t end = std::min(rest.find('\n'), rest.size() - 1) + 1;
    std::string line(rest.substr(0, end));
    rest.remove_prefix(end);
    const std::size_t mark = line.find('@');
    if (!in_trailers && mark != std::string::npos) {
      const std::string_view data = rest.substr(0, std::strtoull(line.c_str(), nullptr, 16));
      rest.remove_prefix(data.size());
      line.replace(mark, 1, chain.sign_chunk(aws::hex_sha256(data))).append(data);
      in_trailers = data.empty();
    } else if (in_trailers && line.starts_with("x-amz-trailer-signature:@")) {
      line.replace(mark, 1, chain.sign_trailer(aws::hex_sha256(trailers)));
    } else if (in_trailers) {
      std::string_view text = std::string_view(line).substr(0, line.find('\n'));
      if (text.ends_with('\r')) text.remove_suffix(1);
      if (!text.empty()) trailers.append(text).append("\n");
    }
    out += line;
  }
  return out;
}

std::string resigned(std::vector<std::string> pieces, bool has_trailer) {
  pieces.emplace_back();
  credentials::Pieces source(std::move(pieces));
  aws::Signer sandbox = signer("sandbox"), real = signer("real");
  aws::ChunkStage stage(source, sandbox, real, has_trailer);
  const credentials::Drained drained = credentials::drain(stage);
  return drained.failure ? "refused: " + drained.failure->message : drained.bytes;
}

void check_claim(const Message& message) {
  http::RequestHead head{.target = message.line};
  head.fields.list = message.fields;
  const auto claim = aws::read_claim(head);
  if (!claim) return require(is_printable(claim.error().message));
  require_same(aws::time_text(claim->time), claim->scope.time);
  require(is_printable(claim->scope.text()) && is_printable(claim->names));
  const std::string target = aws::unsigned_target(head.target);
  head.target = target;
  if (claim->lasts) require(!aws::read_claim(head));
  require(!aws::canonical_request({"PUT", target, message.fields, claim->names, "", claim->scope.is_s3()}).empty());
}

void check(std::string_view input) {
  const Message message(input);
  check_claim(message);
  if (message.body.empty()) return;
  const bool has_trailer = !message.fields.empty() && message.fields.back().name == "x-amz-trailer";
  const std::string sent = signed_with("sandbox", message.body);
  const std::string whole = resigned({sent}, has_trailer);
  require_same(resigned(cut(sent), has_trailer), whole);
  if (whole.starts_with("refused")) return;
  require_same(whole, signed_with("real", message.body));
  require(resigned({signed_with("another", message.body)}, has_trailer).starts_with("refused"));
}

const Registration registration("aws_chunked", check);

}  // namespace
}  // namespace sallyport::fuzz
