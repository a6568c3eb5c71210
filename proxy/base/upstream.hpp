// How origins are reached: the `upstream` section of the configuration.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proxy/base/host.hpp"

namespace sallyport {

struct ConnectTo {
  Authority from, to;
};

struct ParentProxy {
  Authority authority;   // `proxy: http://HOST[:PORT]`
  std::string user;      // `proxy_user`
  std::string password;  // `proxy_password`, a secret reference.
  bool by_name = false;  // `proxy_by_name`: ask for the name even where its vetted address is known.
  // `no_proxy`: reached directly. A name also covers the names below it.
  std::vector<Host> direct_names;
  std::vector<IpNetwork> direct_networks;

  // False if `no_proxy` covers the host. `addresses` is empty if it does not resolve.
  bool carries(const Host& host, std::span<const IpAddress> addresses) const;
};

struct Upstream {
  std::vector<Endpoint> resolvers;  // Empty for the system's.
  std::vector<std::string> ca_files;
  std::vector<IpNetwork> private_networks;
  std::vector<ConnectTo> connect_to;
  std::optional<ParentProxy> proxy;
};

}  // namespace sallyport
