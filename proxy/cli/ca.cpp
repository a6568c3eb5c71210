// `sallyport ca show`.
#include <boost/json/serialize.hpp>
#include <iostream>

#include "certs/x509.hpp"
#include "proxy/audit/times.hpp"
#include "proxy/cli/command.hpp"
#include "proxy/runtime/runtime.hpp"

namespace sallyport::cli {
namespace {

int show(const Common& common, bool as_json) {
  const auto config = runtime::load_config(common.config_file, common.state_dir);
  if (!config) return fail(config.error());
  const auto authority = runtime::open_authority(*config);
  if (!authority) return fail(authority.error());
  if (!as_json) {
    std::cout << (*authority)->pem();
    return exit_ok;
  }
  const certs::Description signer = certs::describe((*authority)->signer());
  std::cout << boost::json::serialize(boost::json::object{{"subject", signer.subject},
                                                          {"fingerprint", signer.sha256},
                                                          {"not_before", audit::format_time(signer.not_before * 1000)},
                                                          {"not_after", audit::format_time(signer.not_after * 1000)},
                                                          {"pem", (*authority)->pem()}})
            << '\n';
  return exit_ok;
}

void declare(Command& root) {
  const std::string example = "sallyport ca show > sallyport-ca.pem";
  const auto as_json = std::make_shared<bool>(false);
  root.group("ca", "The CA that signs intercepted connections", example)
      .command("show", "Print the certificate that clients must trust; it is made on first use", example,
               [as_json](const Common& common) { return show(common, *as_json); })
      .flag("--json", *as_json, "Add its subject, SHA-256 fingerprint and dates");
}

const Registration registration(70, declare);

}  // namespace
}  // namespace sallyport::cli
