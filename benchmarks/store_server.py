"""A throwaway PostgreSQL server from .tools/postgres, for the store's benchmarks and tests."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

INSTALLED = Path(__file__).resolve().parents[1] / ".tools" / "postgres"
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """On a free loopback port. PostgreSQL will not run as root, so root runs it as `nobody`."""

    def __init__(self, **settings):
        self._folder = Path(tempfile.mkdtemp(prefix="groundmem-postgres-"))
        self._user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        self._prefix, self._settings, self._databases = INSTALLED, {"fsync": "off"} | settings, 0
        self.port = free_port()

    @staticmethod
    def installed():
        return (INSTALLED / "bin" / "postgres").exists()

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, "nobody")
            if subprocess.run(["test", "-x", INSTALLED / "bin" / "postgres"], **self._user).returncode:
                # The checkout is in root's home, which `nobody` cannot enter.
                self._prefix = shutil.copytree(INSTALLED, self._folder / "programs", symlinks=True)
        self._run("initdb", "-U", "robot", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self, standby=False):
        """A standby answers reads and refuses writes, until `SELECT pg_promote()`."""
        if standby:
            (self._folder / "data" / "standby.signal").touch()
        settings = f"-h 127.0.0.1 -p {self.port} -k ''"
        settings += "".join(f" -c {name}={value}" for name, value in self._settings.items())
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "--options", settings)

    def stop(self):
        """As a crash would: no checkpoint, and no goodbye to clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def new_database(self):
        import psycopg

        self._databases += 1
        address = f"postgresql://robot@127.0.0.1:{self.port}"
        with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE store{self._databases}")
        return f"{address}/store{self._databases}"

    @contextmanager
    def pooled(self, url):
        """The URL of a PgBouncer before this database, which gives each transaction another session."""
        port, settings = free_port(), self._folder / "pgbouncer.ini"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=robot\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_reset_query_always = 1\n"
        )
        with subprocess.Popen([PGBOUNCER, "--quiet", settings], **self._user) as pooler:
            try:
                while pooler.poll() is None:
                    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.02)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.terminate()

    def _run(self, program, *arguments):
        command = [self._prefix / "bin" / program, *arguments, "-D", self._folder / "data"]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._user)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
