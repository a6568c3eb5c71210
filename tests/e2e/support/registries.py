"""Fills an origin with packages, as the registries of pip, npm, apt and cargo lay them out."""
import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

from .origin import BLOCK

# Each package holds this, which no compression shrinks.
PAYLOAD = BLOCK


def publish(origin, path, content, kind="application/octet-stream"):
    body = content.encode() if isinstance(content, str) else content
    origin.route(path, lambda exchange: exchange.reply(body, headers={"Content-Type": kind}))


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def tarball(top, texts):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, content in {"payload": PAYLOAD, **{name: texts[name].encode() for name in texts}}.items():
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def publish_wheel(index, files, files_url, name, folder=""):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as wheel:
        wheel.writestr(f"{name}/payload", PAYLOAD)
        wheel.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.0.dist-info/RECORD", "")
    path = f"{folder}/{name}-1.0-py3-none-any.whl"
    publish(files, path, out.getvalue())
    link = f'<!DOCTYPE html><a href="{files_url}{path}#sha256={sha256(out.getvalue())}">{name}</a>'
    publish(index, f"/simple/{name}/", link, "text/html")


def publish_npm(origin, url, name):
    manifest = {"name": name, "version": "1.0.0"}
    package = tarball("package", {"package.json": json.dumps(manifest)})
    path = f"/{name}/-/{name.partition('/')[2]}-1.0.0.tgz"
    publish(origin, path, package)
    manifest["dist"] = {"tarball": url + path,
                        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode()}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    publish(origin, "/" + name.replace("/", "%2f"), json.dumps(listing), "application/json")


def publish_crate(origin, url, name):
    crate = tarball(f"{name}-1.0.0", {"Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n',
                                      "src/lib.rs": ""})
    publish(origin, "/index/config.json", json.dumps({"dl": url + "/crates"}))
    publish(origin, f"/index/{name[:2]}/{name[2:4]}/{name}",
            json.dumps({"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": sha256(crate)}))
    publish(origin, f"/crates/{name}/1.0.0/download", crate)


def publish_debs(origin, folder, names):
    """A flat repository without a signature at /debian. Returns each package's bytes by its file's name."""
    debs, index = {}, ""
    for name in names:
        control = f"Package: {name}\nVersion: 1.0\nArchitecture: all\nMaintainer: none\nDescription: test\n"
        (folder / name / "DEBIAN").mkdir(parents=True)
        (folder / name / "DEBIAN/control").write_text(control)
        (folder / name / "payload").write_bytes(PAYLOAD)
        file = f"{name}_1.0_all.deb"
        subprocess.run(["dpkg-deb", "-Znone", "--build", name, file], cwd=folder, check=True, capture_output=True)
        deb = debs[file] = (folder / file).read_bytes()
        publish(origin, f"/debian/pool/{file}", deb)
        index += f"{control}Filename: pool/{file}\nSize: {len(deb)}\nSHA256: {sha256(deb)}\n\n"
    publish(origin, "/debian/flat/Packages", index)
    publish(origin, "/debian/flat/Release",
            f"Date: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n {sha256(index.encode())} {len(index)} Packages\n")
    for absent in ("InRelease", "Release.gpg"):
        origin.route(f"/debian/flat/{absent}", lambda exchange: exchange.reply(status=404))
    return debs
