"""The CPU of whole sweeps, of klamm and the JVMs together, divided by the runs that they made."""

import re
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from frameworks import SLF4J, SPRING_BOOT
from manual import copy_example, extract
from packages import installed_jar
from toolchains import KAFKA_CLIENTS, Java

JUNIT = "org.junit.platform:junit-platform-console-standalone:1.11.4"
AWAITILITY = "org.awaitility:awaitility:4.3.0"
CLEAN_RUNS = 2
MAINS = """
class Plain {
    public static void main(String[] arguments) throws Exception {
        OrdersTest.placeOrder(System.getenv("KAFKA_BOOTSTRAP_SERVERS"));
    }
}

class Spring {
    public static void main(String[] arguments) {
        var brokers = "--spring.kafka.bootstrap-servers=" + System.getenv("KAFKA_BOOTSTRAP_SERVERS");
        org.springframework.boot.SpringApplication.run(billing.Billing.class, brokers);
    }
}
"""


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(name: str, command: list[str], folder: Path) -> float:
    before = cpu_seconds()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    seconds = cpu_seconds() - before
    runs = CLEAN_RUNS + int(re.findall(r"^(\d+) runs: ", done.stdout, re.MULTILINE)[-1])
    print(f"{name}: {seconds:.1f} s in {runs} runs, {seconds / runs:.3f} s a run", flush=True)
    return seconds / runs


def compare(klamm: str, folder: Path) -> None:
    sources = extract("test-suites.md", folder, ".java") + copy_example("spring", folder)
    sources.remove(folder / "BillingTest.java")
    sources.append(folder / "Mains.java")
    sources[-1].write_text(MAINS)
    orders = "src/test/resources/orders.txt"
    (folder / orders).parent.mkdir(parents=True)
    (folder / orders).write_text("one pizza\ntwo salads\n")
    jar = installed_jar(klamm)
    spring = Java.of(SPRING_BOOT, SLF4J, JUNIT, AWAITILITY).classpath
    classes = folder / "classes"
    javac = ["javac", "-proc:none", "-cp", f"{spring}:{jar}", "-d", classes]
    subprocess.run([*javac, *sources], check=True)

    def java(classpath: str, *arguments: str) -> list[str]:
        return ["java", "-cp", f"{classes}:{classpath}:{jar}", *arguments]

    def junit(classpath: str, *selector: str) -> list[str]:
        return java(classpath, "org.junit.platform.console.ConsoleLauncher", "execute", *selector)

    plain = Java.of(KAFKA_CLIENTS, JUNIT).classpath
    method = "OrdersTest#anOrderIsStoredOnceWhateverHappens(klamm.Klamm)"
    service = ["--service", shlex.join(java(spring, "Spring")), "--try=-crash"]
    for name, flags, inside in [
        ("plain", ["--", *java(plain, "Plain")], junit(plain, "-m", method)),
        (
            "Spring",
            ["--input", f"orders={orders}", "--deny", "lost", *service],
            junit(spring, "-c", "billing.BillingSweepTest"),
        ),
    ]:
        apart = measure(f"{name}, klamm sweep", [klamm, "sweep", *flags], folder)
        print(f"ratio: {measure(f'{name}, JUnit', inside, folder) / apart:.3f}")


with tempfile.TemporaryDirectory() as scratch:
    compare(sys.argv[1], Path(scratch))
