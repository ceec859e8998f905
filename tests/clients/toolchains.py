"""Installs and builds what the tests need, on first use and outside the tree."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BROKER = ROOT / "tests" / "kafka" / "broker"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "klamm" / "clients"

KAFKA_VERSION = "4.3.1"
KAFKA_CLIENTS = f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}"
NEWEST_KAFKA_CLIENTS = "org.apache.kafka:kafka-clients:4.4.0"


def run(*command, env=None, status=0, timeout=1500, **options):
    """Runs a command with `env` added, checks its exit status, and returns its standard output."""
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        text=True,
        timeout=timeout,
        check=False,
        **options,
    )
    assert done.returncode == status, f"{command[0]} exited with {done.returncode}:\n{done.stdout}"
    return done.stdout


def cached(name, inputs, build):
    """Returns a folder that `build(folder)` has filled, once for these strings and files."""
    contents = [i.read_text() if isinstance(i, Path) else i for i in inputs]
    folder = CACHE / f"{name}-{hashlib.sha256(repr(contents).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            (folder / "done").touch()
    return folder


def debian_program(name, package=None):
    """Returns the path of a program, after installing Debian's package, or that of its name, if need be."""
    if not shutil.which(name):
        CACHE.mkdir(parents=True, exist_ok=True)
        apt = ["flock", CACHE / "apt.lock", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
        run(*apt, "update")
        run(
            *apt,
            "install",
            "--no-install-recommends",
            package or name,
            env={"DEBIAN_FRONTEND": "noninteractive"},
        )
    return shutil.which(name)


def python_packages(*requirements: str) -> Path:
    """A folder for PYTHONPATH that has just these packages."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", *requirements]
    return cached("pip", requirements, lambda into: run(*install, "--target", into))


def gradle(version: str) -> Path:
    """The command of this release of Gradle. It needs micromamba."""
    install = ["micromamba", "create", "--yes", "--quiet", "--no-deps", "--channel", "conda-forge"]
    folder = cached(
        "gradle", [version], lambda into: run(*install, "-p", into / "env", f"gradle={version}")
    )
    return folder / "env" / "bin" / "gradle"


def node_with_kafkajs(version, *others):
    """The command that runs a script with this release of kafkajs, and with these other packages."""
    install = ["npm", "install", "--no-audit", "--no-fund", f"kafkajs@{version}", *others]
    folder = cached("kafkajs", [version, *others], lambda into: run(*install, "--prefix", into))
    return ["env", f"NODE_PATH={folder}/node_modules", "node"]


def make_certificate(folder, name, *options):
    """Gives its two files."""
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    request = ["req", "-x509", "-nodes", "-subj", f"/CN={name}", "-out", cert, "-keyout", key]
    run(debian_program("openssl"), *request, "-newkey", "rsa:2048", *options)
    return cert, key


class Java:
    """Compiles and runs Java against a classpath."""

    # These programs are short, so they are quicker without the optimising compiler and the verifier.
    FLAGS = (
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-XX:-PrintWarnings",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:-BytecodeVerificationRemote",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    )

    def __init__(self, classpath):
        self.classpath = classpath

    @classmethod
    def of(cls, *artifacts):
        """With these Maven artifacts, each given as `group:artifact:version`."""
        coordinates = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
        dependencies = "".join(
            f"<dependency>{coordinates(*artifact.split(':'))}</dependency>"
            for artifact in (*artifacts, "org.slf4j:slf4j-simple:1.7.36")
        )
        pom = (
            f"<project><modelVersion>4.0.0</modelVersion>{coordinates('klamm', 'clients', 0)}"
            f"<dependencies>{dependencies}</dependencies></project>"
        )

        def resolve(folder):
            (folder / "pom.xml").write_text(pom)
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
            options = {"MAVEN_OPTS": " ".join([os.environ.get("MAVEN_OPTS", ""), *cls.FLAGS])}
            run("mvn", "-B", "-q", goal, "-Dmdep.outputFile=classpath", cwd=folder, env=options)

        return cls((cached("maven", [pom], resolve) / "classpath").read_text())

    def compile(self, *sources):
        """Compiles Java files with warnings denied, and returns the folder of their classes."""
        javac = [
            "javac",
            *(f"-J{flag}" for flag in self.FLAGS),
            "-proc:none",
            "-Xlint:all,-path",
            "-Werror",
        ]
        return cached(
            "javac",
            [self.classpath, *sources],
            lambda folder: run(*javac, "-cp", self.classpath, "-d", folder, *sources),
        )

    def command(self, main, *sources):
        """The command that runs class `main`, which is in `sources` or on the classpath."""
        classes = f"{self.compile(*sources)}:" if sources else ""
        return ["java", *self.FLAGS, "-cp", classes + self.classpath, main]

    def run(self, source, *arguments, **options):
        """Compiles and runs a Java file, and returns its standard output."""
        return run(*self.command(source.stem, source), *arguments, **options)


class Go:
    """The module in `go`, which pins the Go clients."""

    MODULE = HERE / "go"
    # Without optimisation, a cold build takes half the time.
    ENV = (("CGO_ENABLED", "0"), ("GOFLAGS", "-buildvcs=false '-gcflags=all=-N -l -dwarf=false'"))

    def run(self, *arguments, cwd=MODULE, env=None, **options):
        return run("go", *arguments, cwd=cwd, env=dict(self.ENV) | (env or {}), **options)

    def build(self):
        """Builds the module's program, and returns its path."""
        sources = sorted(self.MODULE.iterdir())
        return (
            cached("go", sources, lambda folder: self.run("build", "-o", folder / "driver"))
            / "driver"
        )

    def module(self, folder):
        """Makes `folder` a module with the same pinned dependencies."""
        for name in ("go.mod", "go.sum"):
            shutil.copy(self.MODULE / name, folder)
        return folder
