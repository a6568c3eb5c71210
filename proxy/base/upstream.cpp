#include "proxy/base/upstream.hpp"

#include <algorithm>

namespace sallyport {

bool ParentProxy::carries(const Host& host, std::span<const IpAddress> addresses) const {
  const auto is_direct = [&](IpAddress address) {
    return std::ranges::any_of(direct_networks, [&](const IpNetwork& range) { return range.contains(address); });
  };
  const auto covers_host = [&](const Host& domain) {
    return host == domain || (!host.address() && host.text().ends_with("." + domain.text()));
  };
  if (!addresses.empty() && std::ranges::all_of(addresses, is_direct)) return false;
  return std::ranges::none_of(direct_names, covers_host);
}

}  // namespace sallyport
