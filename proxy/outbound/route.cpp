#include "proxy/outbound/route.hpp"

#include <algorithm>

#include "policy/patterns/address_class.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::outbound {
namespace {

bool is_loopback(IpAddress address) {
  return address.is_v4() ? address.v4() >> 24 == 127 : address == IpAddress::parse("::1");
}

}  // namespace

bool is_admitted(IpAddress address, std::span<const IpNetwork> opened, const Upstream& upstream) {
  const IpAddress judged = policy::judged_as(address);
  const auto holds_it = [judged](const IpNetwork& range) { return range.contains(judged); };
  return policy::is_public(judged) || std::ranges::any_of(opened, holds_it) ||
         std::ranges::any_of(upstream.private_networks, holds_it);
}

Result<Route> find_route(const Authority& server, const Upstream& upstream, const std::vector<IpNetwork>* opened,
                         const Patience& patience) {
  const auto redirect = std::ranges::find(upstream.connect_to, server, &ConnectTo::from);
  const bool chosen_by_operator = redirect != upstream.connect_to.end();
  const Authority& target = chosen_by_operator ? redirect->to : server;
  const bool guarded = opened != nullptr && !chosen_by_operator;
  if (!guarded && upstream.resolvers.empty() && !upstream.proxy) return Route{target};

  const auto found = look_up(target.host, upstream.resolvers, patience);
  const std::vector<IpAddress> addresses = found ? *found : std::vector<IpAddress>();
  if (guarded &&
      !std::ranges::all_of(addresses, [&](IpAddress each) { return is_admitted(each, *opened, upstream); })) {
    return Error{concat(server.host.text(), " has an address that is not public; 'networks' can open it")};
  }
  // A parent's loopback is not ours.
  const bool is_local = found && std::ranges::all_of(addresses, is_loopback) && !guarded;
  if (!upstream.proxy || is_local || !upstream.proxy->carries(target.host, addresses)) {
    if (!found) return found.error();
    return Route{target, addresses};
  }
  const ParentProxy& parent = *upstream.proxy;
  const auto parents = look_up(parent.authority.host, upstream.resolvers, patience);
  if (!parents) return parents.error();
  const bool pinned = guarded && found && !parent.by_name;
  return Route{parent.authority, *parents, pinned ? Authority{Host(addresses.front()), target.port} : target};
}

}  // namespace sallyport::outbound
