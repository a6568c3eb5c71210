// An allow rule must hold under every reading of a request, and a deny rule under one.
#include "policy/rule.hpp"

#include <algorithm>

namespace sallyport::policy {
namespace {

// How one occurrence of a place was found.
enum class Found : std::uint8_t {
  plainly,     // Every origin sees it.
  possibly,    // Under another spelling of the name, or after a `;`.
  as_variant,  // Another reading of a value that was reported too.
};

template <class Visit>
void for_each_value(const Place& place, const RequestView& view, const Visit& visit) {
  if (place.kind == Place::Kind::query) {
    for (const QueryParameter& parameter : view.query()) {
      if (!parameter.may_be(place.name)) continue;
      visit(parameter.value, parameter.name == place.name && !parameter.nested ? Found::plainly : Found::possibly);
      if (parameter.with_plus != parameter.value) visit(parameter.with_plus, Found::as_variant);
    }
    return;
  }
  for (const auto& [name, value] : view.request().fields) {
    if (!may_be_same_name(name, place.name)) continue;
    visit(trim(value), iequals(name, place.name) ? Found::plainly : Found::possibly);
    if (value.find(',') == std::string_view::npos) continue;
    for (std::string_view rest = value; !rest.empty();) visit(trim(take_until(rest, ',')), Found::as_variant);
  }
}

// The accounts that one reading of a request names, held against a rule's.
class Accounts {
 public:
  Accounts(const Rule& rule, const Host& host) : rule_(rule) {
    if (!rule.account_in_host) return;
    for (const HostPattern& pattern : rule.hosts) {
      if (!pattern.matches(host)) continue;
      for (std::size_t i = 0; i < pattern.labels.size(); ++i) {
        if (pattern.labels[i] == HostPattern::account_label) add(pattern.label_of(host.text(), i), true, Case::any);
      }
    }
  }

  Accounts(const Rule& rule, const RequestView& view) : Accounts(rule, view.request().authority.host) {
    for (const Place& place : rule.account_from) {
      for_each_value(place, view, [&](std::string_view value, Found found) { add(value, found == Found::plainly); });
    }
  }

  // Adds the accounts in a path. False if the rule's paths do not match it.
  bool add_path(Segments segments) {
    bool matched = rule_.paths.empty();
    for (const PathPattern& pattern : rule_.paths) {
      if (matched && pattern.accounts.empty()) continue;
      if (!pattern.matches(segments, denies() ? Case::any : Case::exact)) continue;
      matched = true;
      for (const int position : pattern.accounts) add(segment_at(segments, position), true);
    }
    return matched;
  }

  bool satisfy_rule() const {
    if (rule_.accounts.empty()) return true;
    return denies() ? decisive_.has_value() || !named_ : !decisive_ && named_;
  }
  bool has_decisive() const { return decisive_.has_value(); }
  std::string_view account() const { return decisive_.value_or(first_); }

 private:
  bool denies() const { return rule_.effect == Effect::deny; }

  void add(std::string_view account, bool certain, Case letters = Case::exact) {
    named_ = named_ || (certain && !account.empty());
    if (first_.empty()) first_ = account;
    if (decisive_ || rule_.accounts.empty()) return;
    if (any_matches(rule_.accounts, account, denies() ? Case::any : letters) == denies()) decisive_ = account;
  }

  const Rule& rule_;
  bool named_ = false;
  std::string_view first_;
  std::optional<std::string_view> decisive_;  // One that an allow rule does not list, or that a deny rule does.
};

bool names_method(const Rule& rule, std::string_view method) {
  return std::ranges::any_of(rule.methods, [&](const std::string& named) { return iequals(named, method); });
}

bool denies_method(const Rule& rule, std::string_view method) {
  return names_method(rule, method) ||
         ((iequals(method, "HEAD") || iequals(method, "WEBSOCKET")) && names_method(rule, "GET"));
}

bool allows(const Condition& condition, const RequestView& view) {
  bool present = false, all = true;
  for_each_value(condition.place, view, [&](std::string_view value, Found found) {
    present = present || found == Found::plainly;
    all = all && (found == Found::as_variant || any_matches(condition.patterns, value, Case::exact));
  });
  return present && all;
}

bool denies(const Condition& condition, const RequestView& view) {
  bool any = false;
  for_each_value(condition.place, view, [&](std::string_view value, Found /*found*/) {
    any = any || any_matches(condition.patterns, value, Case::any);
  });
  return any;
}

}  // namespace

bool allows_method(const Rule& rule, std::string_view method) {
  if (rule.methods.empty()) return !iequals(method, "TRACE");
  return names_method(rule, method) || (iequals(method, "HEAD") && names_method(rule, "GET"));
}

bool host_accounts_match(const Rule& rule, const Host& host) {
  const Accounts accounts(rule, host);
  return rule.effect == Effect::deny ? accounts.satisfy_rule() : !accounts.has_decisive();
}

Match match_allow(const Rule& rule, const RequestView& view) {
  const Accounts outside_path(rule, view);
  std::string_view account;
  bool accounts_hold = true;
  for (const PathReading& reading : view.paths()) {
    if (!reading.applies_to(rule.encoded_slashes)) continue;
    Accounts accounts = outside_path;
    if (!accounts.add_path(reading.segments)) return {Reason::path_not_allowed, {}};
    if (!accounts_hold) continue;
    accounts_hold = accounts.satisfy_rule();
    if (account.empty() || !accounts_hold) account = accounts.account();
  }
  if (!std::ranges::all_of(view.methods(), [&](std::string_view method) { return allows_method(rule, method); })) {
    return {Reason::method_not_allowed, account};
  }
  if (!accounts_hold) return {Reason::account_not_allowed, account};
  const bool met = std::ranges::all_of(rule.conditions, [&](const Condition& each) { return allows(each, view); });
  return {met ? Reason::none : Reason::condition_not_met, account};
}

Match match_deny(const Rule& rule, const RequestView& view) {
  if (!rule.methods.empty() &&
      std::ranges::none_of(view.methods(), [&](std::string_view method) { return denies_method(rule, method); })) {
    return {};
  }
  if (!std::ranges::all_of(rule.conditions, [&](const Condition& each) { return denies(each, view); })) return {};
  const Accounts outside_path(rule, view);
  for (const PathReading& reading : view.paths()) {
    Accounts accounts = outside_path;
    if (reading.applies_to(rule.encoded_slashes) && accounts.add_path(reading.segments) && accounts.satisfy_rule()) {
      return {Reason::denied_by_rule, accounts.account()};
    }
  }
  return {};
}

}  // namespace sallyport::policy
