// Gives DNS queries their session, and their audit event.
#include "proxy/dns/answer.hpp"
#include "proxy/dns/server.hpp"
#include "proxy/gateway/ingress.hpp"

namespace sallyport::gateway {
namespace {

std::string respond(Worker& worker, const std::shared_ptr<Caller>& caller, const dns::Query& query, Endpoint from) {
  const auto terms = caller && caller->session().is_live() ? caller->terms() : nullptr;
  audit::Event event;
  event.time_ms = wall_time_ms();
  event.client = from;
  event.session = terms ? &terms->facts : nullptr;
  std::string reply =
      dns::answer(query, terms ? &caller->names : nullptr, terms ? terms->binding.get() : nullptr, event);
  worker.recorder.record(event, terms);
  return reply;
}

}  // namespace

net::Task<> serve_dns_udp(Worker& worker, UniqueFd socket, std::shared_ptr<session::Session> session) {
  const std::shared_ptr<Caller> named = session ? worker.caller_for(session) : nullptr;
  if (named) named->share.enter();
  const dns::Responder responder = [&](const dns::Query& query, Endpoint from) {
    const auto asking = named ? nullptr : worker.session_at(from.address);
    return respond(worker, asking ? worker.caller_for(asking) : named, query, from);
  };
  co_await dns::serve_udp(std::move(socket), responder);
  co_return Done{};
}

net::Task<> serve_dns_tcp(Connection& connection) {
  Worker& worker = connection.worker;
  if (!connection.caller()) connection.identify(worker.session_at(connection.peer.address));
  if (connection.excess() > 0) co_return Done{};
  const dns::Responder responder = [&](const dns::Query& query, Endpoint from) {
    return respond(worker, connection.caller(), query, from);
  };
  co_await dns::serve_tcp(connection.stream, connection.peer, worker.services.limits, responder);
  co_return Done{};
}

}  // namespace sallyport::gateway
