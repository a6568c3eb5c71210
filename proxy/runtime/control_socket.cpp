#include "proxy/runtime/control_socket.hpp"

#include "proxy/base/text.hpp"
#include "proxy/http/http1_client.hpp"
#include "proxy/http/http1_origin.hpp"
#include "proxy/net/socket.hpp"
#include "proxy/runtime/control_descriptors.hpp"

namespace sallyport::runtime {
namespace {

using net::Task;

constexpr std::size_t largest_request = std::size_t{1} << 20;
constexpr std::size_t largest_reply = std::size_t{256} << 20;
constexpr std::chrono::seconds longest_call{30};
constexpr net::Limits limits;

Task<Result<std::string>> read_whole(http::Source& source, std::size_t largest) {
  std::string body;
  for (;;) {
    const auto piece = co_await source.read();
    if (!piece) co_return Error{piece.error().message};
    if (piece->bytes.size() > largest - body.size()) co_return Error{"the body is too large"};
    body += piece->bytes;
    if (piece->last) co_return body;
  }
}

uid_t user_of(int socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.uid;
}

Task<> answer(http::Http1Client& client, const ControlApi& api, ControlRequest& request) {
  auto body = co_await read_whole(client, largest_request);
  ControlReply reply;
  if (client.fault() || !body) {
    reply = control_error(400, client.fault() ? client.fault()->message : body.error().message);
  } else {
    request.body = std::move(*body);
    reply = co_await api.handle(request);
  }
  api.runtime.record_control_call(
      {.method = request.method, .path = request.target, .account = request.caller.name, .status = reply.status});
  reply.body += '\n';
  http::ResponseHead head{reply.status};
  head.fields.add("Content-Type", "application/json");
  head.body = {client.head().method != "HEAD", reply.body.size()};
  client.send_head(head);
  const http::Piece whole{reply.body, true};
  co_await client.write(whole);
  co_return Done{};
}

Task<> serve_caller(UniqueFd socket, const ControlApi& api) {
  const Caller caller{.name = std::to_string(user_of(socket.get())), .local = true};
  net::Stream stream{net::Descriptor(std::move(socket))};
  auto descriptors = co_await receive_descriptors(stream, net::Clock::now() + limits.idle_client_timeout);
  if (!descriptors) co_return Done{};
  http::Http1Client client(stream, limits);
  for (;;) {
    const bool has_request = co_await client.next();
    if (!has_request) co_return Done{};
    ControlRequest request{
        .method = std::string(client.head().method), .target = std::string(client.head().target), .caller = caller};
    request.descriptors.swap(*descriptors);
    co_await net::within(net::Clock::now() + longest_call, answer(client, api, request));
  }
}

Task<Result<ControlReply>> call(UniqueFd socket, const http::RequestHead& request, std::string_view body) {
  net::Stream stream{net::Descriptor(std::move(socket))};
  http::Http1Origin gateway(stream, limits, false);
  gateway.send_head(request);
  const http::Piece whole{body, true};
  co_await gateway.write(whole);
  const auto head = co_await gateway.read_head();
  if (!head) co_return Error{"the gateway closed its control socket without an answer"};
  auto text = co_await read_whole(gateway, largest_reply);
  if (!text) co_return text.error();
  ControlReply reply{head->status, std::move(*text)};
  co_return reply;
}

Task<> call_in_time(Task<Result<ControlReply>> calling, Result<ControlReply>& reply) {
  auto answered = co_await net::within(net::Clock::now() + longest_call, std::move(calling));
  if (answered) reply = std::move(*answered);
  co_return Done{};
}

}  // namespace

Task<> serve_control(UniqueFd listener, const ControlApi& api) {
  net::TaskSet callers;
  const std::function<void(UniqueFd, Endpoint)> accepted = [&](UniqueFd socket, Endpoint) {
    callers.spawn(serve_caller(std::move(socket), api));
  };
  co_await net::accept_all(std::move(listener), accepted);
  co_return Done{};
}

Result<ControlReply> call_control(const std::string& state_dir, std::string_view method, std::string_view target,
                                  std::string_view body, std::span<const int> descriptors) {
  auto socket = net::connect_unix(state_dir, control_socket_name);
  if (!socket) return Error{concat(socket.error().message, "; is `sallyport serve` running with this state folder?")};
  const Status sent = send_descriptors(socket->get(), descriptors);
  if (!sent) return sent.error();
  http::RequestHead request{.method = method, .authority = "sallyport", .target = target};
  if (!body.empty()) {
    request.fields.add("Content-Type", "application/json");
    request.body = {true, body.size()};
  }
  Result<ControlReply> reply = Error{"the gateway did not answer in time"};
  net::Loop().run(call_in_time(call(std::move(*socket), request, body), reply));
  return reply;
}

}  // namespace sallyport::runtime
