#include "proxy/sandbox/flows.hpp"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include <vector>

#include "proxy/base/file.hpp"
#include "proxy/sandbox/netlink.hpp"

namespace sallyport::sandbox {
namespace {

constexpr int conntrack = NFNL_SUBSYS_CTNETLINK << 8;

// The kernel deletes only entries that are named one by one, or else all of them.
Status forget_entries(std::uint8_t family, const std::function<bool(const nlmsghdr&)>& wanted) {
  std::vector<NetlinkRequest> deletions;
  NetlinkRequest all(conntrack | IPCTNL_MSG_CT_GET, NLM_F_DUMP, nfgenmsg{family});
  int code = all.send(NETLINK_NETFILTER, [&](const nlmsghdr& entry) {
    if (!wanted(entry)) return;
    NetlinkRequest& deletion = deletions.emplace_back(conntrack | IPCTNL_MSG_CT_DELETE, 0, header_of<nfgenmsg>(entry));
    for (const int type : {CTA_TUPLE_ORIG, CTA_ZONE}) {
      if (const nlattr* part = find_attribute(entry, sizeof(nfgenmsg), {type})) {
        mnl_attr_put(deletion.get(), part->nla_type, mnl_attr_get_payload_len(part), mnl_attr_get_payload(part));
      }
    }
  });
  for (NetlinkRequest& deletion : deletions) {
    const int result = deletion.send(NETLINK_NETFILTER);
    if (result != 0 && result != ENOENT) code = result;
  }
  if (code != 0) return system_error("cannot clear connection tracking (is nf_conntrack_netlink loaded?)", code);
  return Done{};
}

// A kernel without CONFIG_INET_DIAG_DESTROY refuses, and there the sockets time out.
void abort_sockets(std::uint8_t family, IpAddress peer) {
  // An IPv6 socket has the peer in its mapped form, which is how IpAddress holds it.
  const std::size_t size = family == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
  const std::uint8_t* wanted = peer.bytes().data() + peer.bytes().size() - size;
  inet_diag_req_v2 query{family, IPPROTO_TCP, 0, 0, ~(1U << TCP_LISTEN)};
  std::vector<inet_diag_sockid> found;
  NetlinkRequest(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, query).send(NETLINK_SOCK_DIAG, [&](const nlmsghdr& reply) {
    const inet_diag_sockid& id = header_of<inet_diag_msg>(reply).id;
    if (std::memcmp(id.idiag_dst, wanted, size) == 0) found.push_back(id);
  });
  for (const inet_diag_sockid& id : found) {
    query.id = id;
    NetlinkRequest(SOCK_DESTROY, 0, query).send(NETLINK_SOCK_DIAG);
  }
}

}  // namespace

Status forget_flows_from(IpAddress source) {
  abort_sockets(AF_INET, source);
  abort_sockets(AF_INET6, source);
  return forget_entries(AF_INET, [&](const nlmsghdr& entry) {
    const nlattr* from = find_attribute(entry, sizeof(nfgenmsg), {CTA_TUPLE_ORIG, CTA_TUPLE_IP, CTA_IP_V4_SRC});
    return from != nullptr && ntohl(mnl_attr_get_u32(from)) == source.v4();
  });
}

Status forget_udp_flows() {
  return forget_entries(AF_UNSPEC, [](const nlmsghdr& entry) {
    const nlattr* protocol = find_attribute(entry, sizeof(nfgenmsg), {CTA_TUPLE_ORIG, CTA_TUPLE_PROTO, CTA_PROTO_NUM});
    return protocol != nullptr && mnl_attr_get_u8(protocol) == IPPROTO_UDP;
  });
}

}  // namespace sallyport::sandbox
