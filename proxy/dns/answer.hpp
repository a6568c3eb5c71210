// Answers a query from the session's policy. Nothing here can reach a network.
#pragma once

#include "policy/policy.hpp"
#include "proxy/audit/event.hpp"
#include "proxy/dns/message.hpp"
#include "proxy/session/name_cache.hpp"

namespace sallyport::dns {

// The reply, with the verdict written into `event`, which then borrows from `query` and `binding`.
// `names` and `binding` are null for a caller that has no session.
std::string answer(const Query& query, session::NameCache* names, const policy::Binding* binding, audit::Event& event);

}  // namespace sallyport::dns
