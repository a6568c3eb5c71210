// What a request says of its own AWS signature, in its Authorization field or in a pre-signed URL.
#pragma once

#include <chrono>

#include "proxy/credentials/aws_signature.hpp"
#include "proxy/http/message.hpp"

namespace sallyport::credentials::aws {

using Time = std::chrono::sys_seconds;

struct Claim {
  std::string key_id;
  Scope scope;
  std::string names;  // Of the signed fields.
  std::string signature;
  Time time;
  std::optional<std::chrono::seconds> lasts;  // Only a pre-signed URL says.
};

// An error completes "the request's AWS signature ".
Result<Claim> read_claim(const http::RequestHead& head);
// The target without the parameters of a pre-signed URL, and without `also`.
std::string unsigned_target(std::string_view target, std::span<const std::string_view> also = {});
// 20130524T000000Z
std::string time_text(Time time);

}  // namespace sallyport::credentials::aws
