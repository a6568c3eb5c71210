"""Git repositories behind an origin, served by git-http-backend."""
import subprocess
from email.parser import BytesHeaderParser
from urllib.parse import urlsplit

from .isolation import BASE_ENVIRONMENT

AUTHOR = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]


class GitHost:
    """Serves repositories that each hold a README, to a client that sends `login`; None stands for no login."""

    def __init__(self, origin, folder, login):
        self.origin, self.folder, self.login = origin, folder, login
        (folder / "seed").mkdir(parents=True)
        (folder / "seed/README").write_text("hello\n")
        for command in ("init -b main", "add .", "commit -m first"):
            self.git("seed", *AUTHOR, *command.split())
        for name in ("acme/app.git", "acme/frozen.git", "other/app.git"):
            self.git(".", "clone", "--bare", "seed", name)
            for service in ("info/refs", "git-upload-pack", "git-receive-pack"):
                origin.route(f"/{name}/{service}", self.serve)

    def git(self, where, *arguments, **options):
        return subprocess.run(["git", *arguments], cwd=self.folder / where, check=True, capture_output=True,
                              **options).stdout

    def serve(self, exchange):
        seen = exchange.seen
        if seen.headers["Authorization"] != self.login:
            return exchange.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        fields = {"CONTENT_TYPE": "Content-Type", "HTTP_CONTENT_ENCODING": "Content-Encoding",
                  "GIT_PROTOCOL": "Git-Protocol"}
        head, _, body = self.git(".", "http-backend", input=seen.body, env={
            **BASE_ENVIRONMENT, **{name: seen.headers.get(fields[name], "") for name in fields},
            "GIT_PROJECT_ROOT": self.folder, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "git", "PATH_INFO": seen.path,
            "REQUEST_METHOD": seen.method, "QUERY_STRING": urlsplit(seen.target).query}).partition(b"\r\n\r\n")
        exchange.stream(filter(None, [body]), headers=BytesHeaderParser().parsebytes(head))
