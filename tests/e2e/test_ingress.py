"""The ways in: the forward proxy, CONNECT and the transparent listener, and whose session each serves."""
import contextlib
import ssl

import pytest

from support.authority import Authority
from support.client import last_reply
from support.scenario import API, CURL_BEARER, OURS, SECRET, assert_nothing_left, assert_refused, basic
from support.wire import SOURCE, Wire, bearer, login_of, proxy_login, request, routed, tunnel


@pytest.fixture
def routed_curl(sallyport, gateway, session):
    def call(url, *words, source=SOURCE):
        address, port = gateway.transparent
        done = sallyport.execute(["curl", "-sSi", "--interface", source, "--connect-to", f"::{address}:{port}",
                                  "--cacert", sallyport.write("ca.pem", session["ca_pem"]), *words, url], status=None)
        return last_reply(done.stdout)
    return call


def test_transparent_ingress_judges_and_swaps(routed_curl, session, origin, resolver):
    token = ["-H", "Authorization: " + bearer(session)["Authorization"]]
    assert_refused(routed_curl(f"{API}/orgs/other/x", *token), 403, "account_not_allowed")
    assert_refused(routed_curl("https://other.example.com/"), 403, "host_not_allowed")
    assert_nothing_left(resolver, origin)
    assert routed_curl(API + OURS, *token).status == 200
    assert [seen.headers["Authorization"] for seen in origin.requests] == [f"Bearer {SECRET}"]


def test_transparent_ingress_takes_plain_http(routed_curl, origins, resolver):
    plain, docs = origins("plain.example.com", tls=False), origins("docs.example.com", tls=False)
    assert_refused(routed_curl("http://docs.example.com/"), 403, "host_not_allowed")
    assert_nothing_left(resolver, plain, docs)
    assert routed_curl("http://plain.example.com/a").status == 200
    assert plain.paths == ["/a"]


def test_transparent_ingress_serves_no_unknown_source(routed_curl, sallyport, origin, resolver):
    assert routed_curl(f"{API}/public/x", source="127.0.0.10").status in (0, 407)
    sallyport.wait_events({"action_id": 2, "status_detail": "unknown_session"})
    assert_nothing_left(resolver, origin)
    assert routed_curl(f"{API}/public/x").status == 200


def test_plain_http_is_forwarded_in_origin_form(fetch, standard, origins):
    plain = origins("plain.example.com", tls=False)
    assert fetch("http://plain.example.com/a?b=1", method="POST", body="hello").status == 200
    [seen] = plain.requests
    assert (seen.target, seen.headers["Host"], seen.body) == ("/a?b=1", "plain.example.com", b"hello")
    assert [name for name in seen.headers if name.lower().startswith("proxy-")] == []


@pytest.mark.parametrize("method, target, host", [("CONNECT", "api.example.com:443", "api.example.com:443"),
                                                  ("GET", "http://plain.example.com/", "plain.example.com")])
def test_the_proxy_serves_nobody_without_a_login(gateway, session, origin, origins, resolver, method, target, host):
    plain = origins("plain.example.com", tls=False)
    user, password = login_of(session)
    for login in (None, basic(f"{user}:wrong"), basic(f"{user}:"), basic(f"nobody:{password}"), "Basic !", "Bearer x"):
        reply = Wire(gateway.proxy).get(target, login and {"Proxy-Authorization": login}, method=method, host=host)
        assert_refused(reply, 407, "unknown_session")
        assert reply.headers["Proxy-Authenticate"].startswith("Basic ")
    assert_nothing_left(resolver, origin, plain)
    assert Wire(gateway.proxy).send(request(target, proxy_login(session), method, host)).head(method).status == 200


def test_a_login_does_not_outlast_its_request(gateway, session, origins):
    plain, other = origins("plain.example.com", tls=False), gateway.session()
    wire = Wire(gateway.proxy)
    assert wire.get("http://plain.example.com/1", proxy_login(session), host="plain.example.com").status == 200
    wrong = {"Proxy-Authorization": basic(f"{login_of(other)[0]}:wrong")}
    assert_refused(wire.get("http://plain.example.com/2", wrong, host="plain.example.com"), 407, "unknown_session")
    assert plain.paths == ["/1"]


def test_the_tls_name_must_be_the_connect_target(gateway, session, sallyport, origin, origins, resolver):
    docs = origins("docs.example.com")
    with contextlib.suppress(ssl.SSLError, ConnectionError):
        assert_refused(tunnel(gateway, session, tls_name="docs.example.com").get("/public/x"),
                       421, "authority_mismatch")
    sallyport.wait_events({"action_id": 2, "status_detail": "authority_mismatch"})
    assert_nothing_left(resolver, origin, docs)


def test_an_absolute_target_cannot_name_another_host(connect, origin, origins, resolver):
    docs = origins("docs.example.com")
    assert connect().get("https://docs.example.com/public/x").reason in ("authority_mismatch", "malformed_request")
    assert_nothing_left(resolver, origin, docs)


def test_every_request_on_a_connection_is_judged(connect, session, origin):
    paths = [OURS, "/orgs/other/x", "/orgs/acme/y"]
    wire = connect().send(b"".join(request(path, bearer(session)) for path in paths))
    assert [wire.reply().status for _ in paths] == [200, 403, 200]
    assert origin.paths == [OURS, "/orgs/acme/y"]


def test_the_gateway_cannot_be_reached_through_itself(sallyport, resolver, origins):
    sallyport.config["listen"]["proxy"] = "127.0.1.100:3128"
    sallyport.policy('allow: [{host: ["http://self.example.com:3128", "http://plain.example.com:3128"]}]')
    resolver.addresses["self.example.com"] = ["127.0.1.100"]
    origins("plain.example.com", tls=False, port=3128)
    gateway = sallyport.serve()
    login = proxy_login(gateway.session())
    reply = Wire(gateway.proxy).get("http://self.example.com:3128/", login, host="self.example.com:3128")
    assert_refused(reply, 403, "address_not_allowed")
    assert Wire(gateway.proxy).get("http://plain.example.com:3128/", login, host="plain.example.com:3128").status == 200


def test_certificates_pass_strict_verification_and_are_cached(gateway, session, sallyport):
    leaves = [routed(gateway, session).sock.getpeercert(binary_form=True) for _ in range(8)]
    assert len(set(leaves)) <= sallyport.config["workers"]
    sallyport.execute(["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-verify_hostname",
                       "api.example.com", "-CAfile", sallyport.write("ca.pem", session["ca_pem"]),
                       sallyport.write("leaf.pem", ssl.DER_cert_to_PEM_cert(leaves[0]))])


def test_the_ca_is_kept_across_restarts(gateway, session, sallyport):
    assert gateway.stop() == 0
    assert sallyport.serve().session()["ca_pem"] == session["ca_pem"]


def test_a_supplied_ca_signs(client, standard, sallyport, origin):
    supplied = Authority(sallyport.folder / "supplied", "Supplied root")
    supplied.key_file.chmod(0o600)
    sallyport.own(supplied.folder)
    sallyport.config["ca"] = {"cert": str(supplied.file), "key": f"file://{supplied.key_file}"}
    sallyport.write("supplied.pem", supplied.file.read_text())
    assert client.curl(f"--cacert supplied.pem --capath /nonexistent {CURL_BEARER} {API}{OURS}").status == 200
