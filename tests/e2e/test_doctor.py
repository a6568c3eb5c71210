"""`doctor` passes a sound machine, and names the remedy for each fault."""
import json
import shutil
import socket

import pytest

from support import isolation

POLICY = """
    credentials: {api: {secret: "%s"}}
    allow: [{host: api.example.com, credential: api}]
    """


def troubles(report):
    found = {each["check"]: each for each in report["checks"] if each["status"] != "ok"}
    assert all(each["remedy"] for each in found.values())
    assert report["ok"] == all(each["status"] == "warning" for each in found.values())
    return found


def only_fault(sallyport, check, *flags):
    found = troubles(sallyport.json("doctor", *flags, status=1))
    assert [name for name in found if found[name]["status"] == "fault"] == [check]
    return found[check]


def test_a_sound_machine_passes(sallyport, each_user):
    sallyport.set_secret("api", "real-key-4f1c9a7e55d0")
    policy = sallyport.policy(POLICY % "store://api")
    report = sallyport.json("doctor", "-p", policy)
    passed = {each["check"] for each in report["checks"] if each["status"] == "ok"}
    assert report["ok"] and passed >= {"configuration", "state", "sandbox", "ca", "vault", "roots", "policy", "secret"}
    assert "libraries" in passed
    text = sallyport("doctor", "-p", policy).stdout
    assert "ok       sandbox" in text and "real-key" not in text


def test_a_bad_configuration(sallyport):
    sallyport.config["wrokers"] = 2
    assert "config.yaml:" in only_fault(sallyport, "configuration")["message"]


def test_a_state_folder_that_is_a_file(sallyport):
    sallyport.write(sallyport.state, "")
    assert "--state-dir" in only_fault(sallyport, "state")["remedy"]


def test_a_bad_policy_in_a_configured_folder(sallyport):
    sallyport.config["policies"] = [str(sallyport.write("policies/bad.yaml", "version: 1\nalow: []\n").parent)]
    assert "bad.yaml:2:1" in only_fault(sallyport, "policy")["message"]


@pytest.mark.parametrize("reference, remedy", [("store://api", "secret set api"), ("env://REAL_KEY", "REAL_KEY"),
                                               ("file://../keys/api", "file")])
def test_a_missing_secret(sallyport, reference, remedy):
    fault = only_fault(sallyport, "secret", "-p", sallyport.policy(POLICY % reference))
    assert remedy in fault["remedy"] and reference.rpartition("/")[2] in fault["message"]


def test_a_root_file_that_holds_no_certificate(sallyport):
    sallyport.config["upstream"]["ca_files"] = [str(sallyport.write("roots.pem", "text"))]
    assert "roots.pem" in only_fault(sallyport, "roots")["message"]


def test_no_bubblewrap(sallyport):
    bubblewrap = shutil.which("bwrap")
    isolation.mount("/dev/null", bubblewrap, flags=isolation.MS_BIND)
    try:
        assert "install bubblewrap" in only_fault(sallyport, "sandbox")["remedy"]
        assert "remedy: " in sallyport("doctor", status=1).stdout
        assert sallyport.run(["echo", "ran"], status=125).stdout == ""
    finally:
        isolation.unmount(bubblewrap)


def test_no_libcurl(sallyport):
    broken = sallyport.write("libcurl.so.4", "not a library")
    report = sallyport.json("doctor", status=1, env={**sallyport.env, "LD_LIBRARY_PATH": str(broken.parent)})
    assert "libcurl.so.4" in troubles(report)["libraries"]["message"]
    assert "install libcurl4" in troubles(report)["libraries"]["remedy"]


def test_no_user_namespaces(sallyport):
    script = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" doctor --json'
    done = sallyport.execute(["unshare", "-r", "sh", "-c", script, sallyport.program], status=1)
    assert "max_user_namespaces" in troubles(json.loads(done.stdout))["sandbox"]["remedy"]


def test_what_may_be_meant_is_only_a_warning(sallyport):
    sallyport.env["HTTPS_PROXY"] = "http://proxy.example.com"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        sallyport.config["listen"]["proxy"] = "127.0.0.1:%d" % taken.getsockname()[1]
        found = troubles(sallyport.json("doctor", "-p", sallyport.policy("mode: observe")))
    assert found.keys() >= {"upstream", "listen", "policy"}
