"""No session, and nobody without one, can take all of the gateway's connections."""
import pytest

from support import wire

pytestmark = pytest.mark.parametrize("limits", [{"connections": 40}])


def connect_status(gateway, session, kept):
    target = "api.example.com:443"
    kept.append(wire.Wire(gateway.proxy).send(wire.request(target, wire.proxy_login(session), "CONNECT", target)))
    return kept[-1].head("CONNECT").status


def test_one_session_leaves_connections_for_another(gateway, origin):
    greedy, other, kept = gateway.session(), gateway.session(), []
    statuses = [connect_status(gateway, greedy, kept) for _ in range(100)]
    assert set(statuses) == {200, 429} and 20 <= statuses.count(200) <= 31
    assert wire.tunnel(gateway, other).get("/public/x").status == 200
    assert origin.paths == ["/public/x"]


def test_connections_with_no_session_give_way(gateway, session, origin):
    mine = wire.tunnel(gateway, session)
    silent = [wire.Wire(gateway.proxy) for _ in range(200)]
    assert silent[0].rest() == b""
    assert wire.tunnel(gateway, session).get("/public/new").status == 200
    assert mine.get("/public/old").status == 200
    assert origin.paths == ["/public/new", "/public/old"]


def test_those_on_one_worker_give_way_to_callers_on_any(sallyport, standard, limits, origin):
    sallyport.config.update(workers=2, limits=limits)
    gateway = sallyport.serve()
    session, silent = gateway.session(), []
    # Workers take connections in turn, so the silent ones all reach the same.
    for _ in range(2 * limits["connections"]):
        assert wire.is_known(gateway, session)
        silent.append(wire.Wire(gateway.proxy, "127.0.0.66"))
    kept = []
    for _ in range(3):
        other = gateway.session()
        assert [connect_status(gateway, other, kept) for _ in range(2)] == [200, 200]
    assert kept[-1].secure(other).get("/public/x").status == 200 and origin.paths == ["/public/x"]
