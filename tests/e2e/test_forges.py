"""The `github` description with the real git against a real Gitea, and with the real gh against a stand-in."""
import json
import random

import pytest

from support import wire
from support.forges import Gitea, GitHubStandIn, for_everyone
from support.programs import logins
from support.scenario import SECRET, assert_refused, files_holding

POLICY = """
credentials: {github: {secret: "store://github"}}
allow:
  - id: ours
    service: github
    actions: [read, push, pull_request]
    accounts: acme/app
    git: {refs: "refs/heads/agent/**"}
    credential: github
"""
COMMIT = "git add . && git -c user.name=Test -c user.email=test@example.com commit --allow-empty -qm work"


def test_git_pushes_only_its_own_branches_to_its_own_repository(sallyport, scratch, authority):
    gitea = Gitea(sallyport, scratch, authority)
    sallyport.config["upstream"]["connect_to"] = {"github.com:443": gitea.endpoint}
    # Far less than the packs below, which must therefore stream.
    sallyport.config["limits"]["session_held_bodies"] = "1MiB"
    sallyport.policy(POLICY)
    sallyport.set_secret("github", gitea.token)
    before = {name: gitea.refs(name) for name in ("acme/app", "other/app")}

    def sh(script, status=0):
        return sallyport.run(["sh", "-c", script], status=status)

    def refusal(arguments, status=1):
        """The line in which git itself says why."""
        printed = sh(f"git -C app {arguments} 2>&1", status).stdout
        return next((line for line in printed.splitlines() if "sallyport: " in line), printed)

    assert gitea.token not in sh("git clone https://github.com/acme/app.git && env").stdout
    assert (sallyport.work / "app/README.md").exists()
    assert "remote: sallyport: account_not_allowed" in refusal("fetch https://github.com/other/app.git", 128)
    sh(f"cd app && {COMMIT} && git push origin HEAD:agent/x")

    # Over 1 MiB, git sends a probe first and the push in chunks.
    sallyport.write("app/large", random.Random(3).randbytes(4 << 20))
    head = sh(f"cd app && {COMMIT} && git rev-parse HEAD").stdout.strip()
    for version in ("HTTP/1.1", "HTTP/2"):
        line = refusal(f"-c http.version={version} push origin HEAD:agent/y HEAD:main")
        assert "[remote rejected]" in line and "condition_not_met" in line and "refs/heads/main" in line
    assert "delet" in refusal("push origin :agent/x").partition("sallyport: condition_not_met")[2]
    assert "condition_not_met" in refusal("push -o repo.private=false origin HEAD:agent/x")
    assert "account_not_allowed" in refusal("push https://github.com/other/app.git HEAD:agent/x", 128)
    assert gitea.refs("acme/app")["refs/heads/agent/x"] != head

    sh("git -C app push origin HEAD:agent/x")
    assert gitea.refs("acme/app") == {**before["acme/app"], "refs/heads/agent/x": head}
    assert gitea.refs("other/app") == before["other/app"]
    pushed = {"unmapped.service": "github", "unmapped.action": "push", "unmapped.account": "acme/app"}
    sallyport.wait_events({**pushed, "action_id": 1, "unmapped.refs": ["refs/heads/agent/x"]}, 2)
    denied = sallyport.wait_events({"status_detail": "condition_not_met"}, 4)
    assert sorted(denied[0]["unmapped"]["refs"]) == ["refs/heads/agent/y", "refs/heads/main"]
    assert files_holding(sallyport.work, gitea.token) == []


@pytest.fixture
def github(sallyport, origins):
    sallyport.policy(POLICY)
    sallyport.set_secret("github", SECRET)
    return GitHubStandIn(origins("api.github.com"))


def test_gh_opens_a_pull_request_only_in_the_permitted_repository(client, scratch, github):
    gh = for_everyone("gh", scratch)
    if client.way == "run":
        client.flags = ["--ro", gh.parent]
    env = {"GH_NO_UPDATE_NOTIFIER": 1, "DO_NOT_TRACK": 1}
    create = [gh, "pr", "create", "--head", "agent/x", "--base", "main", "--title", "Fix", "--body", "Why", "--repo"]
    assert client([*create, "acme/app"], env).stdout.strip() == "https://github.com/acme/app/pull/1"
    assert "allows only certain accounts" in client([*create, "other/app"], env, status=1).stderr

    # Knowing the other repository's id does not help.
    query = "mutation($input: CreatePullRequestInput!) { createPullRequest(input: $input) { pullRequest { url } } }"
    by_id = [gh, "api", "graphql", "-f", f"query={query}", "-f", "input[title]=Leak", "-f"]
    for node in ("R_theirs", "R_unknown"):
        assert "account_not_allowed" in client([*by_id, f"input[repositoryId]={node}"], env, status=1).stdout
    assert github.opened == [("acme/app", "Fix")]
    assert github.lookups == ["R_ours", "R_theirs", "R_unknown"]
    assert not any(b"Leak" in request.body for request in github.origin.requests)


@pytest.fixture
def page(sallyport, github):
    """page(number) asks for a repository's issues by its number, in one session; page(number, True) in a new one."""
    sallyport.config["limits"]["lookup_timeout"] = "5s"
    gateway = sallyport.serve()
    first = gateway.session()

    def get(number, anew=False):
        session = gateway.session() if anew else first
        return wire.tunnel(gateway, session, "api.github.com").get(
            f"/repositories/{number}/issues?page=2", {"Authorization": "token " + session["tokens"]["github"]},
            host="api.github.com")
    return get


def test_a_numeric_id_is_looked_up_once_in_each_session(sallyport, github, page):
    assert [page(1).status for _ in range(4)] == [200] * 4
    assert_refused(page(2), 403, "account_not_allowed")
    assert page(1, anew=True).status == 200
    assert github.lookups == ["1", "2", "1"] and "/repositories/2/issues" not in github.origin.paths
    assert {login.split()[1] for login in logins(github.origin)} == {SECRET}
    [lookup] = sallyport.wait_events({"http_request.url.path": "/repositories/2"})
    assert (lookup["firewall_rule"]["uid"], lookup["unmapped"]["credential"]) == ("ours", "github")
    assert "look-up" in lookup["message"]


@pytest.mark.parametrize("answer, why", [
    (lambda exchange: exchange.reply(status=500), "answered 500"),
    (lambda exchange: exchange.reply(status=301, headers={"Location": "/repositories/1"}), "answered 301"),
    (lambda exchange: exchange.reply(json.dumps({"full_name": "acme/app", "x": "x" * 300_000}).encode()), "too long"),
    (lambda exchange: exchange.head(200, {"Content-Length": 9}), "took too long"),
], ids=["error", "redirect", "endless", "stalled"])
def test_a_failed_lookup_refuses_and_is_not_remembered(github, page, answer, why):
    github.origin.route("/repositories/3", answer)
    refused = page(3)
    assert_refused(refused, 403, "account_not_allowed")
    assert why in refused.json()["message"] and github.origin.paths == ["/repositories/3"]
    github.origin.route("/repositories/3", lambda exchange: exchange.reply(b'{"full_name": "acme/app"}'))
    assert page(3).status == 200


def test_a_lookup_passes_the_address_guard(sallyport, github):
    sallyport.config["upstream"].pop("private_networks")
    refused = sallyport.run(["sh", "-c", 'curl -s -H "Authorization: token $GH_TOKEN" '
                                         "https://api.github.com/repositories/1/issues"])
    assert "look-up of an id failed" in refused.stdout and github.origin.connections == 0
    sallyport.wait_events({"http_request.url.path": "/repositories/1", "action_id": 2})
