"""Debian's PostgreSQL, on a free port of loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from toolchains import debian_program, run

PASSWORD = "open/sesame"


class Postgres:
    def __init__(self):
        debian_program("pg_lsclusters", "postgresql")
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        # It refuses to run as root.
        owner = {"user": "postgres"} if os.getuid() == 0 else {}
        (self.folder / "password").write_text(PASSWORD)
        if owner:
            shutil.chown(self.folder, **owner)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        here = {"cwd": self.folder, **owner}
        login = ["--username=shop", "--pwfile=password", "--auth=scram-sha-256"]
        run(self.programs / "initdb", "--no-sync", *login, "data", **here)
        certificate = [
            "-keyout",
            "data/server.key",
            "-out",
            "data/server.crt",
            "-subj",
            "/CN=localhost",
        ]
        run("openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", *certificate, **here)
        settings = [
            "--fsync=off",
            "--ssl=on",
            "--max-connections=300",
            "--unix-socket-directories=",
        ]
        self.server = subprocess.Popen(
            [
                self.programs / "postgres",
                "-D",
                "data",
                "-h",
                "127.0.0.1",
                f"--port={self.port}",
                *settings,
                "--log-min-messages=log",
            ],
            stderr=subprocess.PIPE,
            text=True,
            **here,
        )
        assert any("ready to accept connections" in line for line in self.server.stderr)
        self.log = subprocess.Popen(["cat"], stdin=self.server.stderr, stdout=subprocess.DEVNULL)

    def variables(self, path):
        """With these, `psql` and `createdb` reach it."""
        return {
            "PATH": f"{self.programs}:{path}",
            "PGHOST": "localhost",
            "PGPORT": str(self.port),
            "PGUSER": "shop",
            "PGPASSWORD": PASSWORD,
        }

    def stop(self):
        self.server.send_signal(signal.SIGQUIT)
        self.server.wait()
        self.log.wait()
        shutil.rmtree(self.folder)
