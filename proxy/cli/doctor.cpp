// `sallyport doctor`: checks the machine and the configuration, and names the remedy for each fault.
#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <iostream>

#include "proxy/base/text.hpp"
#include "proxy/cli/command.hpp"
#include "proxy/cli/doctor_checks.hpp"

namespace sallyport::cli {
namespace {

struct Options {
  std::vector<std::string> policies;
  bool json = false;
};

const char* name_of(Finding::Level level) {
  constexpr const char* names[] = {"ok", "warning", "fault"};
  return names[static_cast<std::size_t>(level)];
}

void print_text(const std::vector<Finding>& findings) {
  constexpr std::size_t level_width = 9, check_width = 15;
  for (const Finding& finding : findings) {
    std::string line = name_of(finding.level);
    line.resize(level_width, ' ');
    line += finding.check;
    line.resize(level_width + check_width, ' ');
    std::cout << line << printable(finding.message) << '\n';
    if (finding.remedy.empty()) continue;
    std::cout << std::string(line.size(), ' ') << "remedy: " << printable(finding.remedy) << '\n';
  }
}

void print_json(const std::vector<Finding>& findings, bool healthy) {
  boost::json::array checks;
  for (const Finding& finding : findings) {
    boost::json::object check{
        {"check", finding.check}, {"status", name_of(finding.level)}, {"message", printable(finding.message)}};
    if (!finding.remedy.empty()) check["remedy"] = printable(finding.remedy);
    checks.push_back(std::move(check));
  }
  std::cout << boost::json::serialize(boost::json::object{{"ok", healthy}, {"checks", std::move(checks)}}) << '\n';
}

int doctor(const Options& options, const Common& common) {
  const std::vector<Finding> findings = examine(common, options.policies);
  const bool healthy = std::ranges::count(findings, Finding::Level::fault, &Finding::level) == 0;
  if (options.json) {
    print_json(findings, healthy);
  } else {
    print_text(findings);
  }
  return healthy ? exit_ok : exit_negative;
}

void declare(Command& root) {
  const auto options = std::make_shared<Options>();
  root.command("doctor", "Check this machine and the configuration, and name the remedy for each fault",
               "sallyport doctor -p policy.yaml", [options](const Common& common) { return doctor(*options, common); })
      .option("-p,--policy", options->policies, "Also check this policy and its secrets")
      .flag("--json", options->json, "Print one JSON object");
}

const Registration registration(90, declare);

}  // namespace
}  // namespace sallyport::cli
