"""Drives the built program as one user, with folders and a configuration of its own."""
import json
import os
import select
import signal
import subprocess
import textwrap
from pathlib import Path

import yaml

from . import PATIENCE, wait_for
from .isolation import BASE_ENVIRONMENT, RESOLVER_ADDRESS

# Origins here are open to rules; the rest of loopback stays behind the address guard.
ORIGIN_NETWORK = "127.0.1.0/24"


def lookup(event, path):
    """The value at a dotted path of an event, or None."""
    for key in path.split("."):
        event = event.get(key) if isinstance(event, dict) else None
    return event


def endpoint(text):
    host, _, port = text.rpartition(":")
    return host.strip("[]"), int(port)


class Sallyport:
    """`config` is written out at each command, so change it before `serve` or `run`.

    Commands start in `work`. `folder` holds it, and beside it what a sandbox must not see: `state` and `home`.
    """

    def __init__(self, program, folder, user, trusted_root):
        self.program, self.folder, self.user = program, folder, user
        self.state, self.work, self.home = folder / "state", folder / "work", folder / "home"
        for path in (self.work, self.home):
            path.mkdir(parents=True)
        self.own(folder)
        self.config = {
            "version": 1,
            "state_dir": str(self.state),
            "workers": 2,
            "listen": {"proxy": "127.0.0.1:0"},
            "upstream": {"resolvers": [f"{RESOLVER_ADDRESS}:53"], "ca_files": [str(trusted_root)],
                         "private_networks": [ORIGIN_NETWORK]},
            "limits": {},
        }
        self.base_env = {**BASE_ENVIRONMENT, "HOME": str(self.home), "USER": user.name}
        self.env = {**self.base_env, "SALLYPORT_CONFIG": str(folder / "config.yaml")}
        self.policies, self.processes, self.gateways = {}, [], []
        # For support/leaks.py: the values that must not be recorded, and what helps to look for them.
        self.secrets, self.written, self.messages = set(), set(), []

    def own(self, path):
        """Gives a file or a tree to the user."""
        for each in (path, *path.rglob("*")):
            os.chown(each, self.user.uid, self.user.gid, follow_symlinks=False)
        return path

    def write(self, name, content, mode=0o644):
        """Writes a file of the user's. A relative name is in `work`."""
        path = self.work / name
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
            self.own(self.work if self.work in path.parents else path.parent)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        path.chmod(mode)
        self.written.add(path)
        return self.own(path)

    def policy(self, text, name="policy"):
        """Writes a policy for `serve` to load. `run` and sessions use the one named "policy" by default."""
        self.policies[name] = self.write(f"{name}.yaml", "version: 1\n" + textwrap.dedent(text))
        return self.policies[name]

    def spawn(self, command, env=None, **options):
        """Starts any program as the user, with pipes of text. What still runs when the test ends is killed."""
        config = {key: value for key, value in self.config.items() if value != {}}
        draft = self.write(self.folder / "config.draft", yaml.safe_dump(config))
        draft.replace(self.folder / "config.yaml")
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.work,
                   "text": True, "start_new_session": True, **self.user.switch(), **options}
        if options["text"]:
            options.setdefault("errors", "replace")
        process = subprocess.Popen([str(word) for word in command], env=self.env if env is None else env, **options)
        self.processes.append(process)
        return process

    def execute(self, command, input=None, status=0, timeout=PATIENCE, **options):
        """Runs any program as the user. It must exit with `status`, unless that is None."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.spawn(command, **options)
        out, err = process.communicate(input, timeout)
        if isinstance(err, str):
            self.messages += [line for line in err.splitlines() if line.startswith("sallyport")]
        assert status in (None, process.returncode), f"{process.args} exited with {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def __call__(self, *arguments, **options):
        return self.execute([self.program, *arguments], **options)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def set_secret(self, name, value):
        self.secrets.add(value)
        self("secret", "set", name, input=value + "\n")

    def run_command(self, command, flags=()):
        policy = ["-p", self.policies["policy"]] if "policy" in self.policies else []
        return [self.program, "run", *policy, *flags, "--", *command]

    def run(self, command, flags=(), **options):
        return self.execute(self.run_command(command, flags), **options)

    def serve(self, **options):
        return Gateway(self, **options)

    def events(self, *flags):
        return [json.loads(line) for line in self("audit", "query", "--json", *flags).stdout.splitlines()]

    def wait_events(self, wanted, count=1):
        """The events that have these values at these dotted paths, once there are at least `count`."""
        def probe():
            found = [each for each in self.events() if all(lookup(each, key) == wanted[key] for key in wanted)]
            return found if len(found) >= count else None
        return wait_for(probe, lambda: f"{count} of {wanted} among {self.events()}")

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                if os.getpgid(process.pid) == process.pid:
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
            with process:
                pass


def read_line(pipe, timeout=PATIENCE):
    """One line from a process that writes a line and then waits."""
    assert select.select([pipe], [], [], timeout)[0], "the process printed nothing"
    return pipe.readline()


class Gateway:
    """A running `serve`. `proxy`, `transparent` and `dns` are (address, port), or None where there is no listener."""

    def __init__(self, sallyport, **options):
        self.sallyport = sallyport
        self.log_file = sallyport.folder / f"serve-{len(sallyport.processes)}.log"
        policies = [word for path in sallyport.policies.values() for word in ("-p", path)]
        with self.log_file.open("w") as log:
            self.process = sallyport.spawn([sallyport.program, "serve", "--json", *policies],
                                           **{"stderr": log, **options})
        line = read_line(self.process.stdout)
        assert line, f"serve did not start: {self.log}"
        ready = self.ready = json.loads(line)
        sallyport.gateways.append(self)
        self.proxy, self.transparent, self.dns = (
            endpoint(ready[key]) if ready.get(key) else None for key in ("proxy", "transparent", "dns"))
        self.control = Path(ready["control"])

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def session(self, *flags, policy="policy"):
        """What `session create --json` prints."""
        return self.sallyport.json("session", "create", "--policy", policy, *flags)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)
