"""Package managers against local registries. Each gets one package, and is refused another that the registry has."""
import pytest

from support import PYTHON, need, registries
from support.programs import assert_denied, logins, policy_with_token
from support.registries import PAYLOAD
from support.scenario import SECRET, basic

REGISTRY = "https://registry.example.com"


@pytest.fixture
def registry(origins):
    return origins("registry.example.com")


def test_pip_install(client, sallyport, registry, origins):
    policy_with_token(sallyport, """
allow:
  - {host: registry.example.com, methods: GET, paths: /simple/wanted, credential: api}
  - {host: files.example.com, methods: GET}
""")
    files = origins("files.example.com")
    for name in ("wanted", "banned"):
        registries.publish_wheel(registry, files, "https://files.example.com", name)
    install = (f"{PYTHON} -m pip install --disable-pip-version-check --target site "
               "--index-url https://__token__:$API_KEY@registry.example.com/simple")
    client.sh(f"{install} wanted")
    assert (sallyport.work / "site/wanted/payload").read_bytes() == PAYLOAD
    client.sh(f"{install} banned", status=1)
    assert_denied(sallyport, "path_not_allowed")
    assert registry.paths == ["/simple/wanted/"] and logins(registry) == {basic(f"__token__:{SECRET}")}
    assert files.paths == ["/wanted-1.0-py3-none-any.whl"] and logins(files) == {None}


def test_npm_install_of_a_scoped_package(client, sallyport, registry):
    need("npm")
    policy_with_token(sallyport, """
allow:
  - {host: registry.example.com, methods: GET, paths: ["/@acme/**", "/@acme%2F*"], credential: api}
""")
    for name in ("@acme/widget", "@other/widget"):
        registries.publish_npm(registry, REGISTRY, name)
    sallyport.write("package.json", "{}")
    sallyport.write(".npmrc", f"registry={REGISTRY}\n//registry.example.com/:_authToken=${{API_KEY}}\n"
                              "audit=false\nupdate-notifier=false\n")
    client(["npm", "install", "@acme/widget"])
    assert (sallyport.work / "node_modules/@acme/widget/payload").read_bytes() == PAYLOAD
    assert "403 Forbidden" in client(["npm", "install", "@other/widget"], status=1).stderr
    assert_denied(sallyport, "path_not_allowed")
    assert set(registry.paths) == {"/@acme%2fwidget", "/@acme/widget/-/widget-1.0.0.tgz"}
    assert logins(registry) == {f"Bearer {SECRET}"}


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_apt_get_update_and_download(client, sallyport, origins, folder, scheme):
    need("apt-get")
    # apt must be told the bundle's path in a syntax of its own.
    sallyport.config["state_dir"] = str(sallyport.folder / 'a "state"; #1 //%41')
    mirror = origins("mirror.example.com", tls=scheme == "https")
    policy_with_token(sallyport, f"""
allow: [{{host: "{scheme}://mirror.example.com", methods: GET}}]
deny: [{{host: mirror.example.com, paths: "/debian/pool/banned*"}}]
""")
    debs = registries.publish_debs(mirror, folder / "debs", ["alpha", "banned", "gamma", "omega"])
    sources = sallyport.write("apt/sources.list", f"deb [trusted=yes] {scheme}://mirror.example.com/debian flat/\n")
    sallyport.write("apt/lists/partial/.keep", "")
    # The machine's own sources, lists and hooks stay out of it.
    apt = ["apt-get", "-c", sallyport.write("apt/apt.conf", f"""
        Dir::Etc::SourceList "{sources}"; Dir::Etc::SourceParts "/dev/null";
        Dir::State "{sources.parent}"; Dir::State::status "/dev/null"; Dir::Cache "{sources.parent}";
        #clear APT::Update;
        """)]
    client([*apt, "update", "--error-on=any"])
    # apt pipelines these, so the refusal comes between two packages.
    assert "403  Forbidden" in client([*apt, "download", "alpha", "banned", "gamma", "omega"], status=100).stderr
    del debs["banned_1.0_all.deb"]
    assert {file.name: file.read_bytes() for file in sallyport.work.glob("*.deb")} == debs
    assert [path for path in mirror.paths if "/pool/" in path] == [f"/debian/pool/{name}" for name in debs]
    assert_denied(sallyport, "denied_by_rule")


def test_cargo_with_a_sparse_registry(client, sallyport, registry):
    need("cargo")
    policy_with_token(sallyport, """
allow: [{host: registry.example.com, methods: GET, paths: ["/index/**", "/crates/wanted/**"]}]
""")
    sallyport.write("src/lib.rs", "")
    sallyport.write(".cargo/config.toml", f'[registries.local]\nindex = "sparse+{REGISTRY}/index/"\n')

    def vendor(name, status):
        registries.publish_crate(registry, REGISTRY, name)
        sallyport.write("Cargo.toml", f"""
            package = {{name = "app", version = "0.1.0"}}
            dependencies.{name} = {{version = "1", registry = "local"}}
            """)
        # Before release 1.68, sparse registries have to be turned on.
        return client(["cargo", "vendor", "--respect-source-config"], status=status,
                      env={"RUSTC_BOOTSTRAP": "1", "CARGO_UNSTABLE_SPARSE_REGISTRY": "true"})
    vendor("wanted", 0)
    assert (sallyport.work / "vendor/wanted/payload").read_bytes() == PAYLOAD
    assert "got 403" in vendor("banned", 101).stderr
    assert_denied(sallyport, "path_not_allowed")
    assert [path for path in registry.paths if path.startswith("/crates/")] == ["/crates/wanted/1.0.0/download"]
