"""A real PostgreSQL for stored sessions."""
import signal

from . import PATIENCE, need

PASSWORD = "database-password-6d1f03"
ADDRESSES = {"a": "127.0.2.1", "b": "127.0.2.2"}


class Database:
    def __init__(self, daemons, authority):
        self.daemons = daemons
        daemons.postgresql(",".join(ADDRESSES.values()), PASSWORD, *authority.issue("db.example.com"))

    def stop(self):
        """As a crash does: it must recover from its log."""
        self.daemons.processes[-1].send_signal(signal.SIGQUIT)
        self.daemons.processes[-1].wait(PATIENCE)

    def start(self):
        self.daemons.start_postgresql(",".join(ADDRESSES.values()))

    def __call__(self, sql):
        driver = self.daemons.sallyport
        return driver.execute([need("psql"), "-qAt", "-h", ADDRESSES["a"], "-U", "app", "-v", "ON_ERROR_STOP=1",
                               "postgres"], input=sql, env={**driver.base_env, "PGPASSWORD": PASSWORD}).stdout.strip()
