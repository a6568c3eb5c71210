"""Runs a real client behind the gateway: inside `run`, or outside with the explicit proxy's environment."""
import json
from dataclasses import dataclass
from email.parser import HeaderParser


@dataclass
class Reply:
    status: int  # 0 if no reply came.
    headers: object
    body: str

    @property
    def reason(self):
        return self.headers["Sallyport-Reason"]

    def json(self):
        return json.loads(self.body)


def last_reply(text):
    """Reads the output of `curl --include`, past a CONNECT's reply and interim ones."""
    reply = Reply(0, HeaderParser().parsestr(""), text)
    while reply.body.startswith("HTTP/"):
        head, _, body = reply.body.partition("\n\n")
        line, _, fields = head.partition("\n")
        reply = Reply(int(line.split()[1]), HeaderParser().parsestr(fields), body)
    return reply


class Client:
    """`way` is "run" or "proxy". For "proxy", the first command starts `serve` and makes the session."""

    def __init__(self, sallyport, way):
        self.sallyport, self.way = sallyport, way
        self.flags = []  # For both `run` and `session create`, such as --param.
        self.gateway = self.session = None

    def prepare(self, command, env):
        env = {name: str(value) for name, value in (env or {}).items()}
        if self.way == "run":
            variables = [word for name in env for word in ("--env", f"{name}={env[name]}")]
            return self.sallyport.run_command(command, [*self.flags, *variables]), None
        self.gateway = self.gateway or self.sallyport.serve()
        self.session = self.session or self.gateway.session(*self.flags)
        return command, {**self.sallyport.base_env, **self.session["env"], **env}

    def __call__(self, command, env=None, **options):
        """Runs a command in the working folder with `env` added; the options are those of Sallyport.execute."""
        command, env = self.prepare(command, env)
        return self.sallyport.execute(command, env=env, **options)

    def spawn(self, command, env=None, **options):
        command, env = self.prepare(command, env)
        return self.sallyport.spawn(command, env=env, **options)

    def sh(self, script, **options):
        return self(["sh", "-c", script], **options)

    def curl(self, arguments, **options):
        """The reply that curl gets. `arguments` is shell text, so it can name a token's variable."""
        done = self.sh(f"curl -sS --include {arguments}", **{"status": None, **options})
        assert done.returncode != 125, done.stderr
        return last_reply(done.stdout)
