// sallyport reload
#include <boost/json/parse.hpp>
#include <iostream>

#include "proxy/base/text.hpp"
#include "proxy/cli/control_client.hpp"

namespace sallyport::cli {
namespace {

int reload(const Common& common, bool as_json) {
  const auto reply = call_gateway(common, "POST", "/v1/reload");
  if (!reply) return fail(reply.error());
  const boost::json::value value = boost::json::parse(reply->body);
  if (reply->status >= 400) {
    return fail({printable(value.at("message").as_string())}, reply->status == 422 ? exit_negative : exit_usage);
  }
  if (as_json) {
    std::cout << reply->body;
  } else {
    std::cerr << "reloaded; policies: " << value.at("policies").as_array().size() << '\n';
  }
  if (value.at("restart_needed").as_bool()) {
    std::cerr << "the gateway's configuration file has changed, and only a restart takes that up\n";
  }
  return exit_ok;
}

void declare(Command& root) {
  const auto as_json = std::make_shared<bool>(false);
  root.command("reload", "Have a running `serve` read its policies again, and say whether it took them.",
               "sallyport reload", [as_json](const Common& common) { return reload(common, *as_json); })
      .flag("--json", *as_json, "Print JSON");
}

const Registration registration(25, declare);

}  // namespace
}  // namespace sallyport::cli
