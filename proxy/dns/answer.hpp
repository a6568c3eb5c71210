// Answers a query from the session's policy. Nothing here can reach a network.
#pragma once

#include "proxy/audit/event.hpp"
#include "proxy/dns/message.hpp"
#include "proxy/session/session.hpp"

namespace sallyport::dns {

// The reply, with the verdict written into `event`, which then borrows from `query` and `binding`.
// `session` and `binding` are null for a caller that has no session.
std::string answer(const Query& query, session::Session* session, const policy::Binding* binding, audit::Event& event);

}  // namespace sallyport::dns
