#include "proxy/credentials/aws_signature.hpp"

#include <openssl/crypto.h>

#include <algorithm>

#include "proxy/base/crypto.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::credentials::aws {
namespace {

constexpr std::size_t date_size = 8;
constexpr std::string_view scope_end = "aws4_request";

void add_path_as_is(std::string& out, std::string_view path) {
  for (const char& c : path) out += c == '/' || c == '%' ? std::string(1, c) : percent_encode({&c, 1});
}

void add_resolved_path(std::string& out, std::string_view path) {
  std::vector<std::string_view> segments;
  for (std::string_view rest = path; !rest.empty();) {
    const std::string_view segment = take_until(rest, '/');
    if (segment == ".." && !segments.empty()) segments.pop_back();
    if (!segment.empty() && segment != "." && segment != "..") segments.push_back(segment);
  }
  for (const std::string_view segment : segments) out.append("/").append(percent_encode(segment));
  if (segments.empty() || path.ends_with('/')) out += '/';
}

std::string escaped_anew(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  std::string decoded = percent_decode(spaced).value_or(spaced);
  std::string escaped = percent_encode(decoded);
  wipe(spaced);
  wipe(decoded);
  return escaped;
}

void add_query(std::string& out, std::string_view query) {
  std::vector<std::pair<std::string, std::string>> pairs;
  while (!query.empty()) {
    std::string_view value = take_until(query, '&');
    if (value.empty()) continue;
    const std::string_view name = take_until(value, '=');
    if (name != "X-Amz-Signature") pairs.emplace_back(escaped_anew(name), escaped_anew(value));
  }
  std::ranges::sort(pairs);
  std::string_view separator;
  for (auto& [name, value] : pairs) {
    out.append(std::exchange(separator, "&")).append(name).append("=").append(value);
    wipe(value);
  }
}

void add_field(std::string& out, std::string_view name, std::span<const policy::Field> fields) {
  out.append(name).append(":");
  std::string_view separator;
  for (const policy::Field& field : fields) {
    if (!iequals(field.name, name)) continue;
    out += std::exchange(separator, ",");
    for (const char c : trim(field.value)) {
      const bool is_space = c == ' ' || c == '\t';
      if (!is_space || out.back() != ' ') out += is_space ? ' ' : c;
    }
  }
  out += '\n';
}

}  // namespace

std::string Scope::text() const {
  return concat(time.substr(0, date_size), "/", region, "/", service, "/", scope_end);
}

std::string hex_sha256(std::string_view bytes) {
  return hex_encode(view_of(sha256(bytes)));
}

Secret canonical_request(const Signed& request) {
  std::size_t most = request.method.size() + 4 * request.target.size() + 3 * request.names.size() + 128;
  for (const policy::Field& field : request.fields) most += field.value.size() + 1;
  std::string out;
  out.reserve(most);  // Growing would leave a copy unwiped.
  out.append(request.method).append("\n");
  std::string_view query = request.target;
  (request.path_as_is ? add_path_as_is : add_resolved_path)(out, take_until(query, '?'));
  out += '\n';
  add_query(out, query);
  out += '\n';
  for (std::string_view names = request.names; !names.empty();) add_field(out, take_until(names, ';'), request.fields);
  out.append("\n").append(request.names).append("\n").append(request.payload_hash);
  return Secret::take(out);
}

Signer::Signer(std::string_view secret_key, const Scope& scope)
    : time_and_scope_(concat(scope.time, "\n", scope.text())) {
  std::string first = concat("AWS4", secret_key);
  key_ = Secret::take(first);
  const std::string_view parts[] = {std::string_view(scope.time).substr(0, date_size), scope.region, scope.service,
                                    scope_end};
  for (const std::string_view part : parts) {
    Digest next = hmac_sha256(key_.reveal(), part);
    key_ = Secret(view_of(next));
    OPENSSL_cleanse(next.data(), next.size());
  }
}

const std::string& Signer::sign(std::string_view kind, std::string_view subject) {
  previous_ =
      hex_encode(view_of(hmac_sha256(key_.reveal(), concat(algorithm, kind, "\n", time_and_scope_, "\n", subject))));
  return previous_;
}

const std::string& Signer::sign_request(const Signed& request) {
  return sign("", hex_sha256(canonical_request(request).reveal()));
}

const std::string& Signer::sign_chunk(std::string_view data_hash) {
  return sign("-PAYLOAD", concat(previous_, "\n", hex_sha256(""), "\n", data_hash));
}

const std::string& Signer::sign_trailer(std::string_view lines_hash) {
  return sign("-TRAILER", concat(previous_, "\n", lines_hash));
}

void Signer::chain_to(std::string_view signature) {
  previous_ = signature;
}

bool same_signature(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace sallyport::credentials::aws
