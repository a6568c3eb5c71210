// `sallyport policy check` and `policy test`. Each reports on every file, whatever became of the ones before it.
#include <algorithm>
#include <boost/json/serialize.hpp>
#include <iostream>

#include "policy/document.hpp"
#include "proxy/cli/policy.hpp"
#include "proxy/runtime/policy_set.hpp"

namespace sallyport::cli {
namespace {

namespace json = boost::json;

struct Options {
  std::vector<std::string> files;
  bool as_json = false;
};

struct Report {
  bool ok = true;
  std::string text;
  json::object fields;
  std::vector<std::string> warnings;
};

using Examine = Report (*)(const std::string& file, const std::shared_ptr<const policy::Policy>& policy,
                           const runtime::Config& config);

Report check(const std::string& file, const std::shared_ptr<const policy::Policy>& policy,
             const runtime::Config& /*config*/) {
  const policy::Document& document = policy->document();
  const std::size_t allow = document.allow_rules, deny = document.deny_rules;
  const std::size_t credentials = document.credentials.credentials.size();
  Report report;
  report.text = concat(file, ": ok, ", counted(allow, "allow rule"), ", ", counted(deny, "deny rule"), ", ",
                       counted(credentials, "credential"), "\n");
  report.fields = {{"name", printable(policy->name())},
                   {"hash", policy->hash()},
                   {"mode", policy->observes() ? "observe" : "enforce"},
                   {"allow_rules", allow},
                   {"deny_rules", deny},
                   {"credentials", credentials}};
  if (policy->observes()) {
    report.warnings.emplace_back("mode is 'observe': requests that no rule allows are recorded and let through");
  } else if (allow == 0) {
    report.warnings.emplace_back("there is no allow rule, so nothing is allowed");
  }
  return report;
}

Report test(const std::string& file, const std::shared_ptr<const policy::Policy>& policy,
            const runtime::Config& config) {
  const auto& tests = policy->document().tests;
  Report report;
  json::array failures;
  for (const policy::TestCase& each : tests) {
    const auto verdict = policy::judge(policy, each.example, config.upstream.private_networks);
    const std::string mismatch = verdict ? each.mismatch(*verdict) : verdict.error().message;
    if (mismatch.empty()) continue;
    const std::string request = printable(concat(each.example.method, " ", each.example.url));
    report.text += concat(each.at.text(), ": ", request, ": ", mismatch, "\n");
    failures.push_back(json::object{{"line", each.at.line}, {"request", request}, {"message", mismatch}});
  }
  const std::size_t passed = tests.size() - failures.size();
  report.ok = failures.empty();
  report.text += concat(file, ": ", std::to_string(passed), " passed, ", std::to_string(failures.size()), " failed\n");
  report.fields = {{"passed", passed}, {"failed", failures.size()}, {"failures", failures}};
  if (tests.empty()) report.warnings.emplace_back("there are no tests");
  return report;
}

int examine_files(const Common& common, const Options& options, Examine examine) {
  const auto config = runtime::load_config(common.config_file, common.state_dir);
  if (!config) return fail(config.error());
  int status = exit_ok;
  std::vector<std::string> files;
  for (const std::string& path : options.files) {
    const auto found = runtime::policy_files_at(path);
    if (!found || found->empty()) {
      status = fail(found ? Error{concat(printable(path), " holds no *.yaml or *.yml file")} : found.error());
      continue;
    }
    files.insert(files.end(), found->begin(), found->end());
  }
  for (const std::string& file : files) {
    const std::string name = printable(file);
    const auto policy = load_with_baseline(file, *config);
    Report report = policy ? examine(name, *policy, *config) : Report{false, "", {{"error", policy.error().message}}};
    if (!policy) status = fail(policy.error());
    if (!report.ok) status = std::max(status, exit_negative);
    for (const std::string& warning : report.warnings) std::cerr << "sallyport: " << name << ": " << warning << '\n';
    json::object line{{"file", name}, {"ok", report.ok}};
    for (const auto& field : report.fields) line[field.key()] = field.value();
    line["warnings"] = json::array(report.warnings.begin(), report.warnings.end());
    std::cout << (options.as_json ? json::serialize(line) + "\n" : report.text) << std::flush;
  }
  return status;
}

void declare(Command& group, const std::string& name, const std::string& summary, Examine examine) {
  const auto options = std::make_shared<Options>();
  group
      .command(name, summary, concat("sallyport policy ", name, " policies/*.yaml"),
               [options, examine](const Common& common) { return examine_files(common, *options, examine); })
      .required("FILE", options->files, "Policy files, or folders of them")
      .flag("--json", options->as_json, "Print one JSON object for each file");
}

}  // namespace

void declare_policy_check(Command& group) {
  declare(group, "check", "Load policies as the gateway would, and report their faults", check);
}

void declare_policy_test(Command& group) {
  declare(group, "test", "Run the tests that policies hold", test);
}

}  // namespace sallyport::cli
