// `sallyport policy services`: lists the service descriptions, shows one, or runs its tests.
#include <boost/json/serialize.hpp>
#include <iostream>

#include "policy/document.hpp"
#include "proxy/cli/policy.hpp"

namespace sallyport::cli {
namespace {

namespace json = boost::json;
using ServicePtr = std::shared_ptr<const policy::Service>;
using Texts = std::vector<std::string>;

constexpr std::size_t label_width = 14, line_width = 100, most_hosts_shown = 8;

struct Options {
  Texts names;
  bool as_json = false, as_yaml = false, test = false;
};

Result<ServicePtr> find_service(const std::string& word) {
  return policy::yaml::checked([&] {
    if (word.find_first_of("./") != std::string::npos) return policy::load_service(word);
    const policy::yaml::Position at{std::make_shared<const std::string>("policy services")};
    return policy::built_in_service(policy::Catalogue().get({policy::yaml::Node::Kind::scalar, at, word}).name);
  });
}

Texts hosts_of(const policy::Service& service) {
  Texts hosts;
  for (const policy::HostGroup& group : service.hosts) {
    std::ranges::copy_if(group.names, std::back_inserter(hosts),
                         [&](const std::string& name) { return std::ranges::count(hosts, name) == 0; });
  }
  return hosts;
}

Texts credential_field(const policy::Service& service, std::string_view key) {
  Texts values;
  const policy::yaml::Node* node = service.credential != nullptr ? service.credential->find(key) : nullptr;
  if (node == nullptr) return values;
  for (const policy::yaml::Node* item : node->list()) values.push_back(item->scalar);
  return values;
}

bool is_default(const policy::Service& service, const policy::Action& action) {
  return std::ranges::count(service.default_actions, action.name) > 0;
}

std::string joined(std::span<const std::string> words) {
  std::string text;
  for (const std::string& word : words) text += concat(text.empty() ? "" : ", ", word);
  return text;
}

void print_row(std::string line, std::string_view text) {
  if (text.empty()) return;
  line.resize(std::max(label_width, line.size() + 1) - 1, ' ');
  while (!text.empty()) {
    const std::string word = printable(take_until(text, ' '));
    if (line.size() >= label_width && line.size() + word.size() >= line_width) {
      std::cout << std::exchange(line, std::string(label_width - 1, ' ')) << '\n';
    }
    line += concat(" ", word);
  }
  std::cout << line << '\n';
}

void print_text(const policy::Service& service) {
  print_row(service.name, service.summary);
  Texts hosts = hosts_of(service);
  if (const std::size_t count = hosts.size(); count > most_hosts_shown) {
    hosts.resize(most_hosts_shown);
    hosts.push_back(concat("and ", std::to_string(count - most_hosts_shown), " more"));
  }
  print_row("hosts", hosts.empty() ? "none built in: the rule gives `host`" : joined(hosts));
  print_row("accounts", concat(service.accounts_are, service.accounts_required ? " (required)" : ""));
  print_row("token", joined(credential_field(service, "env")));
  print_row("sent in", joined(credential_field(service, "in")));
  for (const policy::Action& action : service.actions) {
    print_row("action", concat(action.name, is_default(service, action) ? " (default): " : ": ", action.summary));
  }
  print_row("gets out", service.gets_out);
}

void print_json(const policy::Service& service) {
  const auto list = [](const Texts& texts) { return json::array(texts.begin(), texts.end()); };
  json::array actions;
  for (const policy::Action& action : service.actions) {
    actions.push_back(
        json::object{{"name", action.name}, {"summary", action.summary}, {"default", is_default(service, action)}});
  }
  std::cout << json::serialize(json::object{
                   {"name", service.name},
                   {"summary", service.summary},
                   {"hosts", list(hosts_of(service))},
                   {"accounts", service.accounts_are.empty() ? json::value() : json::value(service.accounts_are)},
                   {"env", list(credential_field(service, "env"))},
                   {"in", list(credential_field(service, "in"))},
                   {"actions", actions},
                   {"gets_out", service.gets_out}})
            << '\n';
}

int run_tests(const ServicePtr& service, bool as_json) {
  const auto trial = policy::try_service(service);
  if (!trial) return fail(trial.error());
  const auto& failures = trial->failures;
  const std::size_t passed = trial->count - failures.size();
  if (as_json) {
    std::cout << json::serialize(json::object{{"name", service->name},
                                              {"passed", passed},
                                              {"failed", failures.size()},
                                              {"failures", json::array(failures.begin(), failures.end())}})
              << '\n';
  } else {
    for (const std::string& failure : failures) std::cout << failure << '\n';
    std::cout << service->name << ": " << passed << " passed, " << failures.size() << " failed\n";
  }
  return failures.empty() ? exit_ok : exit_negative;
}

int services(const Options& options) {
  if (options.as_yaml && (options.names.size() != 1 || options.as_json || options.test)) {
    return fail({"--yaml takes one service, and neither --json nor --test"});
  }
  const auto built_in = policy::built_in_service_names();
  const Texts names = options.names.empty() ? Texts(built_in.begin(), built_in.end()) : options.names;
  int status = exit_ok;
  for (const std::string& name : names) {
    const auto service = find_service(name);
    if (!service) {
      status = fail(service.error());
    } else if (options.test) {
      status = std::max(status, run_tests(*service, options.as_json));
    } else if (options.as_yaml) {
      std::cout << (*service)->text;
    } else if (options.as_json) {
      print_json(**service);
    } else if (options.names.empty()) {
      print_row(name, (*service)->summary);
    } else {
      if (&name != names.data()) std::cout << '\n';
      print_text(**service);
    }
  }
  return status;
}

}  // namespace

void declare_policy_services(Command& group) {
  const auto options = std::make_shared<Options>();
  group
      .command("services", "List the services that a rule can name, or show some", "sallyport policy services github",
               [options](const Common& /*common*/) { return services(*options); })
      .option("SERVICE", options->names, "Built-in names, or files of your own descriptions")
      .flag("--test", options->test, "Run the descriptions' own tests")
      .flag("--yaml", options->as_yaml, "Print the description as written")
      .flag("--json", options->as_json, "Print one JSON object for each service");
}

}  // namespace sallyport::cli
