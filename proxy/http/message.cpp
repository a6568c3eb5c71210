#include "proxy/http/message.hpp"

#include <algorithm>
#include <limits>

#include "proxy/base/text.hpp"

namespace sallyport::http {
namespace {

void note_length(HopFields& hop, std::string_view value) {
  auto length = parse_decimal(value);
  if (length > std::uint64_t{std::numeric_limits<std::int64_t>::max()}) length.reset();
  hop.length = hop.lengths++ == 0 || hop.length == length ? length : std::nullopt;
}

void note_connection(HopFields& hop, std::string_view value, std::vector<std::string_view>& named) {
  while (!value.empty()) {
    const std::string_view option = trim(take_until(value, ','));
    if (iequals(option, "close")) {
      hop.close = true;
    } else if (iequals(option, "keep-alive")) {
      hop.keep_alive = true;
    } else if (iequals(option, "upgrade")) {
      hop.upgrade = true;
    } else if (!option.empty()) {
      named.push_back(option);
    }
  }
}

// Whether the field belongs to this hop.
bool note(HopFields& hop, const Field& field, std::vector<std::string_view>& named) {
  const auto is = [&](std::string_view name) { return iequals(field.name, name); };
  if (is("host")) {
    ++hop.hosts;
    hop.host = field.value;
  } else if (is("content-length")) {
    note_length(hop, field.value);
  } else if (is("transfer-encoding")) {
    ++hop.codings;
    hop.coding = field.value;
  } else if (is("connection") || is("proxy-connection")) {
    note_connection(hop, field.value, named);
  } else if (is("upgrade")) {
    hop.upgrade_to = field.value;
  } else if (is("expect")) {
    hop.expect = field.value;
  } else if (is("te")) {
    hop.accepts_trailers = lower(field.value).find("trailers") != std::string::npos;
  } else if (is("keep-alive")) {
    hop.keep_alive_terms = field.value;
  } else if (is("proxy-authorization")) {
    hop.proxy_authorization = field.value;
  } else {
    return is("proxy-authenticate") || is("http2-settings");
  }
  return true;
}

}  // namespace

HopFields take_hop_fields(Fields& fields) {
  HopFields hop;
  std::vector<std::string_view> named;
  std::erase_if(fields.list, [&](const Field& field) { return note(hop, field, named); });
  for (const std::string_view name : named) fields.remove(name);
  return hop;
}

}  // namespace sallyport::http
