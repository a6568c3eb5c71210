"""A real Gitea, and a stand-in for as much of GitHub's API as `gh pr create` uses."""
import base64
import json
import shutil
import ssl
import subprocess
import urllib.request

from . import PATIENCE, need, wait_for
from .scenario import SECRET

PASSWORD = "password-5b1c77e0"


def for_everyone(name, scratch):
    """A copy of a program from the tests' own tools, to which an ordinary user may have no way."""
    copy = scratch / "tools" / name
    if not copy.exists():
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(need(name), copy)
    return copy


class Gitea:
    """Answers as github.com at `endpoint`. `token` may push to the private acme/app and to other/app."""

    def __init__(self, sallyport, scratch, authority):
        self.endpoint, self.folder = "127.0.0.1:3443", sallyport.folder / "gitea"
        certificate, key = (sallyport.write(self.folder / name, path.read_bytes())
                            for name, path in zip(("cert.pem", "key.pem"), authority.issue("github.com")))
        config = sallyport.write(self.folder / "app.ini", f"""
            [server]
            PROTOCOL = https
            HTTP_ADDR = 127.0.0.1
            HTTP_PORT = 3443
            ROOT_URL = https://github.com/
            LOCAL_ROOT_URL = https://{self.endpoint}/
            CERT_FILE = {certificate}
            KEY_FILE = {key}
            DISABLE_SSH = true
            OFFLINE_MODE = true
            [database]
            DB_TYPE = sqlite3
            SQLITE_JOURNAL_MODE = MEMORY
            [security]
            INSTALL_LOCK = true
            [oauth2]
            ENABLED = false
            [cron.update_checker]
            ENABLED = false
            """)
        command = [for_everyone("gitea", scratch), "--work-path", self.folder, "--config", config]
        env = {**sallyport.base_env, "HOME": str(self.folder)}
        sallyport.execute([*command, "migrate"], env=env)
        sallyport.execute([*command, "admin", "user", "create", "--username", "robot", "--password", PASSWORD,
                           "--email", "robot@example.com", "--admin", "--must-change-password=false"], env=env)
        log = self.folder / "web.log"
        with log.open("w") as out:
            sallyport.spawn([*command, "web"], env=env, stdout=out, stderr=subprocess.STDOUT)
        self.context = ssl.create_default_context(cafile=authority.file)
        self.context.check_hostname = False
        wait_for(self.answers, log.read_text)
        self.token = self.call("/users/robot/tokens", {"name": "agent", "scopes": ["write:repository"]})["sha1"]
        for owner in ("acme", "other"):
            self.call("/orgs", {"username": owner})
            self.call(f"/orgs/{owner}/repos", {"name": "app", "private": True, "auto_init": True, "readme": "Default",
                                               "default_branch": "main"})

    def answers(self):
        try:
            return self.call("/version")
        except OSError:
            return None

    def call(self, path, body=None):
        login = base64.b64encode(f"robot:{PASSWORD}".encode()).decode()
        request = urllib.request.Request(f"https://{self.endpoint}/api/v1{path}", body and json.dumps(body).encode(),
                                         {"Authorization": f"Basic {login}", "Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=PATIENCE, context=self.context) as reply:
            return json.load(reply)

    def refs(self, repository):
        return {each["ref"]: each["object"]["sha"] for each in self.call(f"/repos/{repository}/git/refs")}


class GitHubStandIn:
    """Knows two repositories by name, number and node id. `opened` lists the pull requests, `lookups` the ids asked."""
    NAMES = {"R_ours": "acme/app", "R_theirs": "other/app", "1": "acme/app", "2": "other/app"}

    def __init__(self, origin):
        self.origin, self.opened, self.lookups = origin, [], []
        origin.route("/graphql", self.answering(self.graphql))
        for number in "12":
            origin.route(f"/repositories/{number}", self.answering(self.by_number))

    @staticmethod
    def answering(answer):
        def route(exchange):
            if exchange.seen.headers.get("Authorization", "").split()[1:] != [SECRET]:
                return exchange.reply(status=401)
            exchange.reply(json.dumps(answer(exchange.seen)).encode(), headers={"Content-Type": "application/json"})
        return route

    def by_number(self, seen):
        self.lookups.append(seen.path.rpartition("/")[2])
        return {"full_name": self.NAMES[self.lookups[-1]]}

    def graphql(self, seen):
        request = json.loads(seen.body)
        query, variables = request["query"], request.get("variables") or {}
        if "createPullRequest" in query:
            name = self.NAMES[variables["input"]["repositoryId"]]
            self.opened.append((name, variables["input"]["title"]))
            pull = {"id": "PR_1", "url": f"https://github.com/{name}/pull/1"}
            return {"data": {"createPullRequest": {"pullRequest": pull}}}
        if "node(" in query:
            self.lookups.append(variables["id"])
            name = self.NAMES.get(variables["id"])
            return {"data": {"node": name and {"nameWithOwner": name}}}
        if "pullRequests(" in query:
            return {"data": {"repository": {"pullRequests": {"nodes": []}, "defaultBranchRef": {"name": "main"}}}}
        owner = variables["owner"]
        return {"data": {"repository": {
            "id": "R_ours" if owner == "acme" else "R_theirs", "name": "app", "owner": {"login": owner},
            "viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}}}}
