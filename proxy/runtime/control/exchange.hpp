// One call of the control API over HTTP/1, on either listener.
#pragma once

#include "proxy/http/http1_client.hpp"
#include "proxy/runtime/control/api.hpp"

namespace sallyport::runtime {

net::Task<Result<std::string>> read_whole(http::Source& source, std::size_t largest);

net::Task<bool> send_reply(http::Http1Client& client, ControlReply reply);

// Handles, records and answers the request whose head `client` holds. False if the connection can take no other.
net::Task<bool> answer_call(http::Http1Client& client, const ControlApi& api, const Caller& caller,
                            Result<std::vector<UniqueFd>> descriptors);

}  // namespace sallyport::runtime
