"""A throwaway PostgreSQL server from .tools/postgres, for the store's benchmarks and tests."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

INSTALLED = Path(__file__).resolve().parents[1] / ".tools" / "postgres"


class Server:
    """On a free loopback port. PostgreSQL will not run as root, so root runs it as `nobody`."""

    def __init__(self, durable=False):
        self._folder = Path(tempfile.mkdtemp(prefix="groundmem-postgres-"))
        self._user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        self._prefix, self._durable, self._databases = INSTALLED, durable, 0
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]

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

    def start(self):
        settings = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={'on' if self._durable else 'off'}"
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

    def _run(self, program, *arguments):
        command = [self._prefix / "bin" / program, *arguments, "-D", self._folder / "data"]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._user)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
