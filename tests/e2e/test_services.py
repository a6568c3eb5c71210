"""Service descriptions with real clients, against local stand-ins that answer at the services' names."""
import json
import shutil

import pytest

from support import PYTHON, need, registries
from support.programs import assert_denied, logins
from support.registries import PAYLOAD
from support.scenario import SECRET, basic

MIRROR = "https://mirror.example.com"


def test_pip_installs_and_cannot_publish(sallyport, origins):
    index, files, upload = origins("pypi.org"), origins("files.pythonhosted.org"), origins("upload.pypi.org")
    registries.publish_wheel(index, files, "https://files.pythonhosted.org", "wanted", "/packages/ab")
    wheel = "/packages/ab/wanted-1.0-py3-none-any.whl"
    done = sallyport.run(["sh", "-c", f"""
        {PYTHON} -m pip install --isolated --disable-pip-version-check -i https://pypi.org/simple -t site wanted &&
        ! curl -sf -F content=@site/wanted/payload https://upload.pypi.org/legacy/ &&
        ! curl -sf -T site/wanted/payload https://pypi.org/simple/wanted/
        """], ["--allow", "pypi"])
    assert (sallyport.work / "site/wanted/payload").read_bytes() == PAYLOAD
    assert (index.paths, files.paths, upload.connections) == (["/simple/wanted/"], [wheel], 0)
    assert "method_not_allowed" in done.stderr
    sallyport.wait_events({"action_id": 1, "unmapped.service": "pypi", "unmapped.action": "read"}, 2)


def test_npm_installs_from_the_users_registry_and_cannot_publish(sallyport, origins):
    need("npm")
    mirror, other = origins("mirror.example.com"), origins("other.example.com")
    registries.publish_npm(mirror, MIRROR, "@acme/widget")
    sallyport.write(sallyport.home / ".npmrc", f"registry={MIRROR}/\n")
    sallyport.write("package.json", '{"name": "notes", "version": "1.0.0"}')
    # A sandbox can write this file, so it opens nothing.
    sallyport.write(".npmrc", "@other:registry=https://other.example.com/\nupdate-notifier=false\naudit=false\n"
                              "//mirror.example.com/:_authToken=${NPM_TOKEN}\n")
    sallyport.set_secret("npm", SECRET)
    script = "npm install @acme/widget && ! npm publish && ! curl -s https://other.example.com"
    done = sallyport.run(["sh", "-c", script], ["--credential", "npm=store://npm"])
    assert (sallyport.work / "node_modules/@acme/widget/payload").read_bytes() == PAYLOAD
    assert "403 Forbidden - PUT" in done.stderr
    assert {request.method for request in mirror.requests} == {"GET"} and logins(mirror) == {f"Bearer {SECRET}"}
    assert other.connections == 0


def test_apt_downloads_from_its_sources_and_cannot_upload(sallyport, origins, folder):
    need("apt-get")
    mirror = origins("mirror.example.com", tls=False)
    debs = registries.publish_debs(mirror, folder / "debs", ["alpha"])
    sources = sallyport.write("apt/sources.list", "deb [trusted=yes] http://mirror.example.com/debian flat/\n")
    sallyport.write("apt/lists/partial/.keep", "")
    settings = f"""
        Dir::Etc::SourceList "{sources}"; Dir::Etc::SourceParts "/dev/null"; Dir::State "{sources.parent}";
        Dir::State::status "/dev/null"; Dir::Cache "{sources.parent}";
        #clear APT::Update;
        """
    sallyport.env["APT_CONFIG"] = str(sallyport.write("apt/apt.conf", settings))
    sallyport.run(["sh", "-c", """
        apt-get -c apt/apt.conf update --error-on=any && apt-get -c apt/apt.conf download alpha &&
        ! curl -sf -T alpha_1.0_all.deb http://mirror.example.com/debian/pool/ &&
        ! curl -sf http://mirror.example.com/other/pool/a.deb
        """], ["--allow", "apt"])
    assert {file.name: file.read_bytes() for file in sallyport.work.glob("*.deb")} == debs
    assert all(request.method == "GET" and request.path.startswith("/debian/") for request in mirror.requests)
    assert_denied(sallyport, "method_not_allowed")


def test_cargo_downloads_from_a_mirror(sallyport, origins):
    need("cargo")
    registries.publish_crate(origins("mirror.example.com"), MIRROR, "wanted")
    sallyport.write("src/lib.rs", "")
    sallyport.write(".cargo/config.toml", f'[registries.local]\nindex = "sparse+{MIRROR}/index/"\n')
    sallyport.write("Cargo.toml", 'package = {name = "app", version = "0.1.0"}\n'
                                  'dependencies.wanted = {version = "1", registry = "local"}\n')
    # Before release 1.68, sparse registries have to be turned on.
    sallyport.run(["env", "RUSTC_BOOTSTRAP=1", "CARGO_UNSTABLE_SPARSE_REGISTRY=true", "cargo", "vendor",
                   "--respect-source-config"], ["--allow", f"crates={MIRROR}/index", "--allow", f"crates={MIRROR}"])
    assert (sallyport.work / "vendor/wanted/payload").read_bytes() == PAYLOAD


def test_conda_servers_come_from_the_clients_settings(sallyport, origins):
    sallyport.env["PATH"] += ":/usr/local/bin"
    if not shutil.which("micromamba", path=sallyport.env["PATH"]):
        pytest.skip("micromamba is not installed for all users")
    mirror, team = origins("mirror.example.com"), origins("team.example.com")
    sallyport.write(sallyport.home / ".condarc", f"channel_alias: {MIRROR}/conda\n"
                                                 "channels: [science, 'https://team.example.com/ours']\n")
    sallyport.run(["sh", "-c", """
        curl -sf $CONDA_CHANNEL_ALIAS/science/noarch/repodata.json https://team.example.com/ours/noarch/repodata.json &&
        ! curl -sf https://mirror.example.com/science/noarch/repodata.json
        """], ["--allow", "conda"])
    assert (mirror.paths, team.paths) == (["/conda/science/noarch/repodata.json"], ["/ours/noarch/repodata.json"])


def test_a_model_api_takes_a_32_mib_request_with_no_policy_file(sallyport, origins):
    api = origins("api.anthropic.com")
    sallyport.env["ANTHROPIC_API_KEY"] = SECRET
    body = sallyport.write("body.json", json.dumps({"messages": [{"content": "x" * (32 << 20)}]}).encode())
    done = sallyport.run(["sh", "-c", """
        echo $ANTHROPIC_API_KEY
        post() { curl -sf -H "X-Api-Key: $ANTHROPIC_API_KEY" --json "$1" https://api.anthropic.com/v1/messages; }
        post @body.json && ! post '{"tools": [{"type": "web_fetch_20250910"}]}'
        """], ["--credential", "anthropic=env://ANTHROPIC_API_KEY"])
    assert done.stdout.startswith("sk-ant-") and SECRET not in done.stdout
    assert [(each.headers["X-Api-Key"], each.size) for each in api.requests] == [(SECRET, body.stat().st_size)]
    assert "`fetch`" in done.stderr


def test_git_reaches_a_self_hosted_forge_by_its_ssh_address(sallyport, origins):
    forge = origins("git.example.com")
    forge.route("/acme/app.git/info/refs", lambda exchange: exchange.reply(b"1" * 40 + b"\trefs/heads/main\n"))
    forge.route("/acme/app.git/HEAD", lambda exchange: exchange.reply(b"ref: refs/heads/main\n"))
    sallyport.set_secret("forge", SECRET)
    # This stand-in speaks git's older protocol, which also reads HEAD.
    sallyport.policy("""
        credentials: {forge: {secret: "store://forge"}}
        allow:
          - {service: gitlab, host: git.example.com, accounts: acme/app, credential: forge}
          - {host: git.example.com, methods: GET, paths: /acme/app.git/HEAD, credential: forge}
        """)
    assert "refs/heads/main" in sallyport.run(["git", "ls-remote", "git@git.example.com:acme/app.git"]).stdout
    assert logins(forge) == {basic(f"oauth2:{SECRET}")}


def test_web_reads_without_credentials(sallyport, origins):
    site = origins("site.example.com")
    sallyport.config["upstream"]["connect_to"] = {"site.example.com:443": f"{site.address}:443"}
    sallyport.run(["sh", "-c", """
        curl -sf -u me:key -b id=1 https://site.example.com/page && ! curl -sf -d data https://site.example.com/page &&
        ! echo data | curl -sf -X GET -T - https://site.example.com/chunked
        """], ["--allow", "web"])
    assert (site.requests[0].headers["Authorization"], site.requests[0].headers["Cookie"]) == (None, None)
    assert [request.path for request in site.requests if request.sha256] == ["/page"]
    assert sum(request.size for request in site.requests) == 0


def test_a_users_description_is_shown_tested_and_kept_from_the_sandbox(sallyport, origin):
    text = sallyport("policy", "services", "--yaml", "maven").stdout.replace("repo1.maven.org", "api.example.com")
    file = sallyport.write("services/ours.yaml", text.replace("service: maven", "service: ours"))
    assert sallyport.json("policy", "services", "--test", file)["passed"] == 5
    assert "api.example.com" in sallyport.json("policy", "services", file)["hosts"]
    assert "gets out" in sallyport("policy", "services", "github").stdout
    sallyport.policy("services: services/ours.yaml\nallow: {service: ours}")
    sallyport.run(["sh", "-c", "curl -sf https://api.example.com/maven2/a && ! echo >> services/ours.yaml"])
    assert origin.paths == ["/maven2/a"]


def test_a_refusal_suggests_the_service(sallyport):
    assert "- {service: pypi}" in sallyport.run(["curl", "-s", "https://pypi.org/simple/"], status=6).stderr


@pytest.mark.parametrize("flags, message", [
    (["--allow", "pipy"], "did you mean 'pypi'"),
    (["--allow", "artifactory"], "artifactory=HOST"),
    (["--allow", "s3"], "must list yours"),
    (["--credential", "antropic=env://KEY"], "--credential: unknown service"),
    (["--credential", f"anthropic={SECRET}"], "never the secret itself"),
    (["--credential", SECRET], "SERVICE=SECRET"),
], ids=["misspelt", "no-host", "no-account", "unknown", "literal", "bare"])
def test_bad_flags_are_explained(sallyport, flags, message):
    done = sallyport.run(["true"], flags, status=125)
    assert message in done.stderr and SECRET not in done.stderr
