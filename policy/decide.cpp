// The decision: deny rules, allow rules, credentials and addresses, in that order.
#include <algorithm>

#include "policy/address_class.hpp"
#include "policy/carried.hpp"

namespace sallyport::policy {
namespace {

constexpr std::size_t usual_sites = 8;
constexpr std::size_t longest_method_shown = 32;

// How far a rule took the request. Of those that allow it, the last is preferred.
enum class Progress : std::uint8_t {
  host,
  path,
  method,
  account,
  condition,
  foreign,
  no_token,
  other_token,
  body,
  address,
  anonymous,
  injected,
  swapped,
};

constexpr Reason reasons[] = {Reason::host_not_allowed,    Reason::path_not_allowed,  Reason::method_not_allowed,
                              Reason::account_not_allowed, Reason::condition_not_met, Reason::foreign_credential,
                              Reason::missing_token,       Reason::token_misuse,      Reason::too_large,
                              Reason::address_not_allowed};

Reason reason_at(Progress progress) {
  return progress >= Progress::anonymous ? Reason::none : reasons[static_cast<std::size_t>(progress)];
}

Progress progress_at(Reason reason) {
  return static_cast<Progress>(std::ranges::find(reasons, reason) - std::begin(reasons));
}

struct Outcome {
  Progress progress = Progress::host;
  const Rule* rule = nullptr;
  std::string_view account;

  bool beats(const Outcome& other) const {
    if (progress != other.progress) return progress > other.progress;
    if (progress >= Progress::anonymous) {
      if (rule->foreign != other.rule->foreign) return rule->foreign < other.rule->foreign;
      // A body of unknown size gets the most room that any rule gives it.
      const std::uint64_t ours = rule->max_body.value_or(UINT64_MAX);
      const std::uint64_t theirs = other.rule->max_body.value_or(UINT64_MAX);
      if (ours != theirs) return ours > theirs;
    }
    return comes_before(*rule, other.rule);
  }
};

// `rule` is null for a request that only `mode: observe` lets through.
bool opens(const Rule* rule, const Request& request, IpAddress address, std::span<const IpNetwork> private_networks) {
  if (is_public(address)) return true;
  if (rule == nullptr) return false;
  if (request.authority.host.address() == address) return true;
  const auto holds = [judged = judged_as(address)](const IpNetwork& network) { return network.contains(judged); };
  return std::ranges::any_of(rule->networks, holds) ||
         (!rule->any_tenant && std::ranges::any_of(private_networks, holds));
}

// Updates `best` with the deny rules of one site. A rule that must read a stream cannot, and
// `unread_matches` says whether it then matches.
void try_denials(const Site& site, const RequestView& view, bool unread_matches, Outcome& best) {
  const Request& request = view.request();
  if (site.effect != Effect::deny || !site.host.covers(request.scheme, request.authority.port)) return;
  const auto visit = [&](const Rule& rule) {
    if (!comes_before(rule, best.rule)) return;
    if (is_stream(request.scheme) && rule.reads_http()) {
      if (unread_matches) best = {.rule = &rule};
    } else if (const Match match = match_deny(rule, view); match.reason != Reason::none) {
      best = {.rule = &rule, .account = match.account};
    }
  };
  if (is_stream(request.scheme)) {
    for (const Rule* rule : site.rules) visit(*rule);
    return;
  }
  for (const PathReading& reading : view.paths()) site.for_each_candidate(reading.segments, visit);
}

void try_address_denials(const Binding::State& state, const RequestView& view, IpAddress address, Outcome& best) {
  Sites sites(view.memory());
  state.find_denials(address, sites);
  for (const Site* site : sites) try_denials(*site, view, true, best);
}

std::string message_for(const Decision& decision, const RequestView& view) {
  const Request& request = view.request();
  const std::string where =
      concat(name_of(request.scheme), "://", request.authority.text(default_port(request.scheme)));
  const std::string rule = concat("Rule '", decision.rule_id, "'");
  const std::string credential = decision.credential != nullptr ? concat("'", decision.credential->name, "'") : "";
  switch (decision.reason) {
    case Reason::malformed_request:
      return concat("The request cannot be read safely: ", view.fault(), ".");
    case Reason::denied_by_rule:
      return concat(rule, " denies this request to ", where, ".");
    case Reason::path_not_allowed:
      return concat("No rule allows this path on ", where, ".");
    case Reason::method_not_allowed:
      return concat("No rule allows ", printable(request.method.substr(0, longest_method_shown)),
                    view.methods().size() > 1 ? " with this method override" : "", " for this path on ", where, ".");
    case Reason::account_not_allowed:
      return concat(rule, " allows only certain accounts on ", where, ", and the request names ",
                    decision.account.empty() ? "none." : "another.");
    case Reason::condition_not_met:
      return concat(rule, " needs headers or query parameters on ", where, " that the request does not match.");
    case Reason::foreign_credential:
      return concat("The request to ", where, " carries a credential that is not one of this session's tokens.");
    case Reason::token_misuse:
      return concat("The token for ", credential, " is not for this request to ", where,
                    ", or not for this place in it.");
    case Reason::missing_token:
      return concat("This request to ", where, " needs the token for ", credential, ", which is in $",
                    decision.credential->env.front(), ".");
    case Reason::too_large:
      return concat(rule, " allows a body of at most ", std::to_string(*decision.rule->max_body), " bytes.");
    case Reason::address_not_allowed:
      return concat("The address of ", where, " is not public, and no rule opens it.");
    default:
      return concat("No rule allows ", where, ".");
  }
}

class Evaluation {
 public:
  Evaluation(const Binding::State& state, const Request& request, const Tokens& tokens,
             std::span<const IpNetwork> private_networks)
      : state_(state), request_(request), tokens_(tokens), private_networks_(private_networks), view_(request) {}

  Decision decide() {
    Decision decision;
    if (!view_.fault().empty()) {
      decision.reason = Reason::malformed_request;
    } else if (find_sites(); try_deny_rules()) {
      decision.reason = Reason::denied_by_rule;
    } else {
      try_allow_rules();
      conclude(decision);
    }
    decision.rule = best_.rule;
    if (best_.rule != nullptr) decision.rule_id = best_.rule->id;
    decision.account = best_.account;
    if (decision.reason != Reason::none) decision.message = message_for(decision, view_);
    return decision;
  }

 private:
  void find_sites() {
    sites_.reserve(usual_sites);
    state_.find(request_.authority.host, sites_);
    std::erase_if(sites_,
                  [&](const Site* site) { return !site->host.covers(request_.scheme, request_.authority.port); });
  }

  bool try_deny_rules() {
    // When enforcing, no allow rule covers a stream that a deny rule must read: that is a load error.
    for (const Site* site : sites_) {
      try_denials(*site, view_, state_.document().observes || site->host.network.has_value(), best_);
    }
    for (const IpAddress address : request_.addresses) try_address_denials(state_, view_, address, best_);
    return best_.rule != nullptr;
  }

  void try_allow_rules() {
    carried_ = find_carried(view_, sites_, state_.document().credentials, tokens_);
    for (const Site* site : sites_) {
      if (site->effect != Effect::allow) continue;
      // The index leaves out rules whose paths fail, and the first rule stands for them.
      consider({Progress::path, site->rules.front(), {}});
      site->for_each_candidate(view_.paths().front().segments, [&](const Rule& rule) {
        const Match match = match_allow(rule, view_);
        const Progress progress = match.reason == Reason::none ? spend(rule) : progress_at(match.reason);
        if (progress >= Progress::foreign && !state_.counts_as_host(*site, rule)) counts_as_host_ = false;
        consider({progress, &rule, match.account});
      });
    }
  }

  void consider(const Outcome& outcome) {
    if (outcome.beats(best_)) best_ = outcome;
  }

  static bool is_stripped(const Carried& carried, const Rule& rule) {
    return !carried.foreign.empty() && rule.foreign == Foreign::strip;
  }

  Progress judge_credentials(const Rule& rule) const {
    bool token = false, other_token = false, foreign = false;
    for (const Carried& carried : carried_) {
      if (is_stripped(carried, rule)) continue;
      foreign = foreign || !carried.foreign.empty();
      token = token || carried.credential;
      other_token = other_token || (carried.credential && carried.credential != rule.credential);
    }
    if (foreign && rule.foreign == Foreign::deny) return Progress::foreign;
    if (!rule.credential) return Progress::anonymous;
    if (token) return other_token ? Progress::other_token : Progress::swapped;
    if (foreign) return Progress::anonymous;
    return state_.document().credentials.uses[*rule.credential].injected ? Progress::injected : Progress::no_token;
  }

  // The tests that follow matching.
  Progress spend(const Rule& rule) const {
    const Progress progress = judge_credentials(rule);
    if (progress < Progress::anonymous) return progress;
    if (rule.max_body && request_.body_size > rule.max_body) return Progress::body;
    return opens_addresses(&rule) ? progress : Progress::address;
  }

  bool opens_addresses(const Rule* rule) const {
    const auto open = [&](IpAddress address) { return opens(rule, request_, address, private_networks_); };
    const auto& literal = request_.authority.host.address();
    return (!literal || open(*literal)) && std::ranges::all_of(request_.addresses, open);
  }

  const Credential* credential_at(std::optional<std::size_t> index) const {
    return index ? &state_.credentials()[*index] : nullptr;
  }

  void conclude(Decision& decision) const {
    decision.reason = reason_at(best_.progress);
    if (best_.progress >= Progress::foreign) {
      decision.counts_as_host = counts_as_host_;
      name_credentials(decision);
    }
    if (decision.reason == Reason::none) {
      grant(decision);
    } else if (state_.document().observes && decision.reason != Reason::address_not_allowed) {
      decision.observed = opens_addresses(best_.rule);
      if (!decision.observed) decision.reason = Reason::address_not_allowed;
    }
  }

  void name_credentials(Decision& decision) const {
    const Rule& rule = *best_.rule;
    if (best_.progress == Progress::no_token || best_.progress >= Progress::injected) {
      decision.credential = credential_at(rule.credential);
    }
    for (const Carried& carried : carried_) {
      if (decision.foreign.empty()) decision.foreign = carried.foreign;
      if (best_.progress == Progress::other_token && carried.credential && carried.credential != rule.credential) {
        decision.credential = credential_at(carried.credential);
      }
    }
    if (const auto misused = std::ranges::find_if(carried_, &Carried::misused); misused != carried_.end()) {
      decision.reason = Reason::token_misuse;
      decision.credential = credential_at(misused->credential);
    }
  }

  void grant(Decision& decision) const {
    const Rule& rule = *best_.rule;
    decision.inject = best_.progress == Progress::injected;
    decision.strip_cookies = rule.credential.has_value();
    decision.max_body = rule.max_body;
    for (std::size_t i = 0; i < request_.fields.size(); ++i) {
      if (is_rerouting_field(request_.fields[i].name)) decision.edits.push_back({.field = i});
    }
    for (const Carried& carried : carried_) {
      if (is_stripped(carried, rule) || (carried.credential && !rule.credential)) {
        decision.edits.push_back(carried.removal());
      } else if (carried.credential) {
        decision.edits.push_back(carried.swap);
      }
    }
  }

  const Binding::State& state_;
  const Request& request_;
  const Tokens& tokens_;
  std::span<const IpNetwork> private_networks_;
  RequestView view_;
  Sites sites_{view_.memory()};
  std::pmr::vector<Carried> carried_{view_.memory()};
  Outcome best_;
  bool counts_as_host_ = true;
};

}  // namespace

Decision Binding::decide(const Request& request, const Tokens& tokens,
                         std::span<const IpNetwork> private_networks) const {
  return Evaluation(*state_, request, tokens, private_networks).decide();
}

bool Binding::admits(const Decision& decision, const Request& request, IpAddress address,
                     std::span<const IpNetwork> private_networks) const {
  if (!decision.allowed() || !opens(decision.rule, request, address, private_networks)) return false;
  if (std::ranges::none_of(state_->rule_sets(), &RuleSet::denies_addresses)) return true;
  const RequestView view(request);
  Outcome denial;
  try_address_denials(*state_, view, address, denial);
  return denial.rule == nullptr;
}

}  // namespace sallyport::policy
