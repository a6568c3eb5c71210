// AWS Signature Version 4: the canonical request, and the signatures of a request, a chunk and a trailer.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "policy/request.hpp"
#include "proxy/base/secret.hpp"

namespace sallyport::credentials::aws {

constexpr std::string_view algorithm = "AWS4-HMAC-SHA256";

struct Scope {
  std::string time;  // 20130524T000000Z
  std::string region, service;

  std::string text() const;
  // S3 takes a path as it is. Other services resolve it, and sign its escapes escaped again.
  bool is_s3() const { return service.starts_with("s3"); }
};

struct Signed {
  std::string_view method, target;
  std::span<const policy::Field> fields;  // With Host.
  std::string_view names;                 // Of the signed fields: in lower case, sorted, joined by `;`.
  std::string_view payload_hash;
  bool path_as_is = false;
};

std::string hex_sha256(std::string_view bytes);
// It leaves out X-Amz-Signature, and may hold a session token.
Secret canonical_request(const Signed& request);

class Signer {
 public:
  Signer(std::string_view secret_key, const Scope& scope);

  // Each gives the signature in hexadecimal, and chains the next chunk's or trailer's to it.
  const std::string& sign_request(const Signed& request);
  const std::string& sign_chunk(std::string_view data_hash);
  // The hash is that of its `name:value\n` lines.
  const std::string& sign_trailer(std::string_view lines_hash);
  // Chains the next one to an earlier signature, as when a body is sent again.
  void chain_to(std::string_view signature);

 private:
  const std::string& sign(std::string_view kind, std::string_view subject);

  Secret key_;
  std::string time_and_scope_, previous_;
};

// In constant time.
bool same_signature(std::string_view a, std::string_view b);

}  // namespace sallyport::credentials::aws
