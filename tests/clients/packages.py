"""The wheel and the jar, built from this checkout and installed outside it."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from toolchains import ROOT, cached, run

JAR_VERSION = "0-test"
"""Not the real one, which a developer may have installed."""


def tracked(*paths):
    names = run("git", "ls-files", "--cached", "--others", "--exclude-standard", *paths, cwd=ROOT)
    return [ROOT / name for name in names.splitlines() if (ROOT / name).exists()]


def product():
    return tracked("src", "Cargo.toml", "Cargo.lock")


def environment_with_the_wheel():
    """A Python environment with klamm's wheel, which also sees the packages of these tests."""

    def install(folder):
        target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
        build = {
            "MATURIN_PEP517_ARGS": "--profile dev",
            # It shares the tests' dependencies, and must not replace their binary.
            "CARGO_BUILD_BUILD_DIR": str(target),
            "CARGO_TARGET_DIR": str(target / "wheel"),
        }
        pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        run(*pip, "wheel", "--wheel-dir", folder / "wheels", ROOT / "sdk" / "python", env=build)
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        [wheel] = (folder / "wheels").iterdir()
        # With no Rust to be found, and no index from which to take a dependency.
        install = ["--python", folder / "bin" / "python", "install", "--no-index", wheel]
        run(*pip, *install, env={"PATH": "/nowhere"})
        [packages] = folder.glob("lib/*/site-packages")
        (packages / "tests.pth").write_text(sysconfig.get_path("purelib"))
        (folder / "bin" / "pytest").write_text(
            f'#!/bin/sh\nexec {folder}/bin/python -m pytest "$@"'
        )
        (folder / "bin" / "pytest").chmod(0o755)

    return cached("wheel", [*product(), *tracked("sdk/python")], install)


def maven(*arguments, **options):
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    env = {"MAVEN_OPTS": f"{os.environ.get('MAVEN_OPTS', '')} {quick}"}
    return run("mvn", "--batch-mode", "--no-transfer-progress", *arguments, env=env, **options)


def installed_jar(binary):
    """Installs it in Maven's local repository, and returns a copy. Its build is also its lint."""

    def install(folder):
        shutil.copytree(ROOT / "sdk" / "java" / "src", folder / "src")
        pom = (ROOT / "sdk" / "java" / "pom.xml").read_text()
        version = run(binary, "--version").split()[1]
        assert f"<version>{version}</version>" in pom, "the jar's version is not the crate's"
        (folder / "pom.xml").write_text(pom.replace(f">{version}<", f">{JAR_VERSION}<", 1))
        machine = os.uname().machine
        platform = folder / "binaries" / f"Linux-{'amd64' if machine == 'x86_64' else machine}"
        platform.mkdir(parents=True)
        run("strip", "-o", platform / "klamm", binary)
        maven("install", f"-Dklamm.binaries={platform.parent}", f"-Dklamm.root={ROOT}", cwd=folder)

    built = str(os.stat(binary).st_mtime_ns)
    folder = cached("jar", [built, *tracked("sdk/java")], install)
    return folder / "target" / f"klamm-junit-{JAR_VERSION}.jar"
