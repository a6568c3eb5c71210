// sallyport route add|remove|list
#include <boost/json/serialize.hpp>
#include <iomanip>
#include <iostream>

#include "proxy/base/text.hpp"
#include "proxy/cli/local_gateway.hpp"
#include "proxy/runtime/config.hpp"
#include "proxy/sandbox/routed.hpp"

namespace sallyport::cli {
namespace {

namespace json = boost::json;

// Link-local, so that it is in nobody's address plan.
constexpr std::string_view default_gateway = "169.254.1.1";

struct Options {
  std::string device, source, gateway, netns;
  bool keep_session = false;
  bool json = false;
};

Result<IpAddress> link_address(std::string_view what, std::string_view text) {
  const auto address = IpAddress::parse(text);
  if (address && sandbox::is_link_address(*address)) return *address;
  return Error{concat(what, ": '", printable(text), "' is not an IPv4 address that a link can have")};
}

bool is_wildcard(Endpoint listener) {
  return listener.address == IpAddress() || listener.address == IpAddress::from_v4(0);
}

Result<sandbox::RouteRequest> read_request(const runtime::Config::Listen& listen, const Options& options) {
  const auto device = sandbox::DeviceName::parse(options.device);
  if (!device) return device.error();
  const auto source = link_address("--source", options.source);
  if (!source) return source.error();
  for (const auto& listener : {listen.transparent, listen.dns}) {
    if (!listener || listener->port == 0 || !(is_wildcard(*listener) || sandbox::is_link_address(listener->address))) {
      return Error{
          "routing needs listen.transparent and listen.dns in the configuration (-c FILE), each with a fixed port, on "
          "0.0.0.0 or on an IPv4 address outside loopback, such as 169.254.1.1:15001 and 169.254.1.1:15053"};
    }
  }
  const std::string usual =
      is_wildcard(*listen.transparent) ? std::string(default_gateway) : listen.transparent->address.text();
  const auto gateway = link_address("--gateway", options.gateway.empty() ? usual : options.gateway);
  if (!gateway) return gateway.error();
  // One for all devices, whatever their next hop, since they share the rules.
  const auto target = [&](Endpoint listener) {
    return is_wildcard(listener) ? Endpoint{*IpAddress::parse(usual), listener.port} : listener;
  };
  return sandbox::RouteRequest{
      *device, *source, *gateway, {target(*listen.transparent), target(*listen.dns)}, options.netns};
}

int add(const Common& common, const Options& options) {
  const auto config = runtime::load_config(common.config_file, common.state_dir);
  if (!config) return fail(config.error());
  const auto request = read_request(config->listen, options);
  const Status added = request ? sandbox::add_route(*request) : request.error();
  if (!added) return fail(added.error());
  const std::string source = request->source.text(), gateway = request->gateway.text();
  if (options.json) {
    std::cout << json::serialize(json::object{{"device", options.device}, {"source", source}, {"gateway", gateway}})
              << '\n';
  } else {
    std::cerr << "routed " << options.device << ": the sandbox has " << source
              << ", and its default route and resolver are " << gateway << '\n';
  }
  return exit_ok;
}

// Or the next sandbox with this address would be served as the last.
Status revoke_holder(const Common& common, IpAddress source) {
  const auto gateway = LocalGateway::find(common);
  if (!gateway) return gateway.error();
  const auto holders = gateway->call("GET", "/v1/sessions?source=" + source.text());
  if (!holders) {
    return Error{concat("the device is closed, but a session may still hold ", source.text(), ": ",
                        holders.error().message, "\nTry again, or give --keep-session.")};
  }
  for (const json::value& session : holders->as_array()) {
    if (session.at("source") != json::value(source.text())) continue;
    if (Status revoked = gateway->revoke(session.at("id").as_string()); !revoked) return revoked;
    std::cerr << "revoked " << printable(session.at("id").as_string()) << '\n';
  }
  return Done{};
}

int remove(const Common& common, const Options& options) {
  const auto device = sandbox::DeviceName::parse(options.device);
  if (!device) return fail(device.error());
  const auto removed = sandbox::remove_route(
      *device, [&](IpAddress source) { return options.keep_session ? Done{} : revoke_holder(common, source); });
  if (!removed) return fail(removed.error());
  std::cerr << options.device << (*removed ? " is down, and no longer routed\n" : " is not routed\n");
  return exit_ok;
}

int list(const Options& options) {
  const auto all = sandbox::RouteTable().list();
  if (!all) return fail(all.error());
  const auto unconfined = sandbox::unconfined_devices(*all);
  if (!unconfined) return fail(unconfined.error());
  const auto print_row = [&](std::string_view device, std::string_view source, std::string_view state) {
    constexpr int width = 17;
    if (!options.json)
      std::cout << std::left << std::setw(width) << device << std::setw(width) << source << state << '\n';
  };
  print_row("DEVICE", "SOURCE", "STATE");
  json::array rows;
  const auto add_row = [&](const sandbox::RoutedDevice& each, std::string_view state) {
    print_row(each.device.text(), each.source.text(), state);
    rows.push_back({{"device", each.device.text()}, {"source", each.source.text()}, {"state", state}});
  };
  for (const sandbox::RoutedDevice& each : *all) {
    const auto link = sandbox::find_link(each.device);
    if (!link) return fail(link.error());
    const bool routed = *link && each.open && sandbox::way_to(each.source).device == (*link)->index;
    add_row(each, routed ? "open" : *link ? "closed" : "missing");
  }
  for (const sandbox::RoutedDevice& each : *unconfined) add_row(each, "unconfined");
  if (options.json) std::cout << json::serialize(rows) << '\n';
  if (unconfined->empty()) return exit_ok;
  return fail({"another program has removed the nftables rules; any `sallyport route add` puts them back for all"},
              exit_negative);
}

void declare(Command& root) {
  const auto options = std::make_shared<Options>();
  const std::string example = "sallyport route add tap0 --source 10.200.0.2";
  Command route =
      root.group("route", "Make the gateway the only way out of a veth or tap device. Needs root.", example);
  route
      .command("add", "Become a device's default route and resolver, and forward nothing.", example,
               [options](const Common& common) { return add(common, *options); })
      .required("device", options->device, "A tap, or the host's end of a veth")
      .required("--source", options->source, "The sandbox's IPv4 address, which names its session")
      .option("--gateway", options->gateway, "Its next hop (default: the address of listen.transparent)")
      .option("--netns", options->netns, "The namespace of the veth's other end, to give that its address and route")
      .flag("--json", options->json, "Print JSON");
  route
      .command("remove", "Take a device down, revoke the session of its address, and free the address.",
               "sallyport route remove tap0", [options](const Common& common) { return remove(common, *options); })
      .required("device", options->device, "The device, which may already be deleted")
      .flag("--keep-session", options->keep_session, "Leave the session, and do not call the gateway");
  route
      .command("list", "List the routed devices.", "sallyport route list",
               [options](const Common&) { return list(*options); })
      .flag("--json", options->json, "Print JSON");
}

const Registration registration(32, declare);

}  // namespace
}  // namespace sallyport::cli
