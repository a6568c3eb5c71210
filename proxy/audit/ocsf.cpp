#include "proxy/audit/ocsf.hpp"

#include <array>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "proxy/audit/wording.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

namespace json = boost::json;
using Path = std::initializer_list<std::string_view>;

constexpr int other_activity = 99;

// Makes objects only on the way to a value, so that none is left empty.
class Fields {
 public:
  json::value& at(Path path) {
    json::value* value = &root_;
    for (const std::string_view name : path) {
      value = &(value->is_object() ? value->get_object() : value->emplace_object())[name];
    }
    return *value;
  }
  void text(Path path, std::string_view value) {
    if (!value.empty()) at(path) = safe_text(value);
  }
  void number(Path path, std::uint64_t value) {
    if (value != 0) at(path) = value;
  }
  // OCSF pairs each enumerated NAME_id with its caption in NAME.
  void choice(std::string_view name, int id, std::string_view caption) {
    at({concat(name, "_id")}) = id;
    text({name}, caption);
  }
  std::string serialize() const { return json::serialize(root_); }

 private:
  json::monotonic_resource memory_{8192};
  json::value root_ = json::value(json::storage_ptr(&memory_));
};

void classify(Fields& out, int class_uid, std::string_view class_name, int activity, std::string_view activity_name) {
  out.at({"category_uid"}) = class_uid / 1000;
  out.at({"class_uid"}) = class_uid;
  out.text({"class_name"}, class_name);
  out.at({"activity_id"}) = activity;
  out.text({"activity_name"}, activity_name);
  out.at({"type_uid"}) = class_uid * 100 + activity;
}

void add_endpoints(Fields& out, const Event& event) {
  if (event.client.address == IpAddress()) {
    out.text({"src_endpoint", "name"}, "sandbox");  // OCSF requires an endpoint.
  } else {
    out.text({"src_endpoint", "ip"}, event.client.address.text());
    out.number({"src_endpoint", "port"}, event.client.port);
  }
  if (event.kind == Kind::dns) return;
  out.text({"dst_endpoint", "hostname"}, event.host);
  if (event.address) out.text({"dst_endpoint", "ip"}, event.address->text());
  if (event.address || !event.host.empty()) out.number({"dst_endpoint", "port"}, event.port);
  out.at({"traffic", "bytes_out"}) = event.bytes_out;
  out.at({"traffic", "bytes_in"}) = event.bytes_in;
}

void add_http(Fields& out, const Event& event) {
  constexpr std::array<std::string_view, 10> activities{"Unknown", "Connect", "Delete", "Get",   "Head",
                                                        "Options", "Post",    "Put",    "Trace", "Patch"};
  int activity = event.method.empty() ? 0 : other_activity;
  for (int id = 1; id < std::ssize(activities); ++id) {
    if (event.method == upper(activities.at(id))) activity = id;
  }
  const bool other = activity == other_activity;
  classify(out, 4002, "HTTP Activity", activity, other ? event.method : activities.at(activity));
  out.text({"http_request", "uid"}, event.id.text());
  if (other) out.text({"unmapped", "method"}, event.method);
  if (!other) out.text({"http_request", "http_method"}, event.method);
  out.text({"http_request", "version"}, event.http_version);
  out.text({"http_request", "url", "path"}, event.path);
  if (!event.host.empty()) {
    out.text({"http_request", "url", "url_string"}, url_of(event));
    out.text({"http_request", "url", "scheme"}, event.scheme);
    out.text({"http_request", "url", "hostname"}, event.host);
    out.number({"http_request", "url", "port"}, event.port);
  }
  out.number({"http_response", "code"}, event.status);
  if (event.status != 0) out.text({"status_code"}, std::to_string(event.status));
}

void add_dns(Fields& out, const Event& event) {
  constexpr std::array<std::string_view, 6> rcodes{"NoError",  "FormError", "ServError",
                                                   "NXDomain", "NotImp",    "Refused"};
  classify(out, 4003, "DNS Activity", 6, "Traffic");
  if (!event.host.empty()) {
    out.text({"query", "hostname"}, event.host);
    out.text({"query", "type"}, dns_type_name(event.dns_type));
  }
  if (event.status < rcodes.size()) {
    out.choice("rcode", event.status, rcodes.at(event.status));
  } else {
    out.choice("rcode", other_activity, std::to_string(event.status));
  }
  if (event.address) {
    out.at({"answers"}).emplace_array().push_back(json::object{{"rdata", event.address->text()}});
  }
}

void add_stream(Fields& out, const Event& event, bool failed) {
  using Activity = std::pair<int, std::string_view>;
  Activity activity = failed ? Activity{4, "Fail"} : Activity{6, "Traffic"};
  if (event.action == Action::denied) activity = {5, "Refuse"};
  classify(out, 4001, "Network Activity", activity.first, activity.second);
  out.text({"app_protocol_name"}, event.scheme);
}

void add_severity(Fields& out, Reason reason) {
  if (reason == Reason::token_misuse) {
    out.at({"is_alert"}) = true;
    return out.choice("severity", 4, "High");
  }
  if (reason == Reason::foreign_credential) return out.choice("severity", 3, "Medium");
  if (reason != Reason::none) return out.choice("severity", 2, "Low");
  out.choice("severity", 1, "Informational");
}

void add_verdict(Fields& out, const Event& event, bool failed) {
  if (event.action == Action::denied) {
    out.choice("action", 2, "Denied");
    out.choice("disposition", 2, "Blocked");
  } else if (event.action == Action::observed) {
    out.choice("action", 3, "Observed");
    out.choice("disposition", 17, "Logged");
  } else {
    out.choice("action", 1, "Allowed");
    out.choice("disposition", failed ? 27 : 1, failed ? "Error" : "Allowed");
  }
  out.choice("status", failed ? 2 : 1, failed ? "Failure" : "Success");
  out.text({"status_detail"}, name_of(event.reason));
  add_severity(out, event.reason);
  out.text({"message"}, event.message);
  out.text({"firewall_rule", "uid"}, event.rule);
  out.text({"unmapped", "account"}, event.account);
  out.text({"unmapped", "credential"}, event.credential);
  out.text({"unmapped", "foreign_fingerprint"}, event.foreign_fingerprint);
}

void add_session(Fields& out, const SessionFacts& session) {
  out.text({"actor", "session", "uid"}, session.id);
  out.text({"metadata", "tenant_uid"}, session.tenant);
  out.text({"policy", "name"}, session.policy);
  out.text({"policy", "uid"}, session.policy_hash);
  for (const auto& [name, value] : session.labels) out.at({"unmapped", "labels", safe_text(name)}) = safe_text(value);
  for (const auto& [name, value] : session.params) out.at({"unmapped", "params", safe_text(name)}) = safe_text(value);
}

}  // namespace

std::string to_ocsf(const Event& event, std::int64_t logged_ms) {
  const bool failed =
      event.action == Action::denied || (event.action != Action::observed && event.reason != Reason::none);
  Fields out;
  out.at({"time"}) = event.time_ms;
  if (event.kind == Kind::http) add_http(out, event);
  if (event.kind == Kind::dns) add_dns(out, event);
  if (event.kind == Kind::stream) add_stream(out, event, failed);
  if (event.is_traffic()) {
    add_endpoints(out, event);
    out.at({"duration"}) = event.duration_ms;
  } else {
    classify(out, 0, "Base Event", other_activity, activity_of(event));
  }
  if (event.count != 1 || event.kind == Kind::journal) out.at({"count"}) = event.count;
  add_verdict(out, event, failed);
  if (event.session != nullptr) add_session(out, *event.session);
  out.text({"metadata", "uid"}, event.id.text());
  out.text({"metadata", "version"}, "1.8.0");
  out.at({"metadata", "logged_time"}) = logged_ms;
  out.at({"metadata", "profiles"}) = json::array{"host", "security_control"};
  out.text({"metadata", "product", "name"}, "Sallyport");
  out.text({"metadata", "product", "vendor_name"}, "Sallyport");
  return out.serialize();
}

}  // namespace sallyport::audit
