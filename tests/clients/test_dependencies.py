"""`--proxy`: services that end in PostgreSQL, an HTTP API or Redis."""

import json
import re
import shlex
import sys
from urllib.parse import quote

import pytest

from postgres import PASSWORD, Postgres
from toolchains import HERE, KAFKA_CLIENTS, ROOT, Java, debian_program, node_with_kafkajs

full = pytest.mark.full

LOGIN = f"shop:{quote(PASSWORD, safe='')}"
DATABASE = {
    "before": f"""
        set -e; createdb "$KLAMM_RUN"
        psql "$KLAMM_RUN" -c 'CREATE TABLE invoices (id serial, item text, once text UNIQUE)'
        place="localhost:$PGPORT/$KLAMM_RUN?sslmode=${{TLS:-disable}}"
        echo "DATABASE_URL=postgres://{LOGIN}@$place" >> "$KLAMM_ENV"
        echo "JDBC_URL=jdbc:postgresql://$place&user=shop&password=$PGPASSWORD" >> "$KLAMM_ENV"
    """,
    "proxy": "DATABASE_URL",
    "output": 'rows=psql "$DATABASE_URL" -Atc "SELECT item FROM invoices ORDER BY id"',
}
# `handle` is called for each order, which is then committed.
LOOP = """
    consumer = Consumer({**READER, "enable.partition.eof": False, "heartbeat.interval.ms": 300})
    consumer.subscribe(TOPICS)
    while True:
        if (order := consumer.poll(1)) is not None and not order.error():
            handle(order.value().decode())
            consumer.commit(order, asynchronous=False)
"""
CONNECT = """
    import psycopg
    connect = lambda: psycopg.connect(os.environ["DATABASE_URL"])
    database = connect()
"""
RETRIES = """
    def handle(item):
        global database
        while True:
            try:
                database = connect() if database.closed else database
                database.execute("INSERT INTO invoices VALUES (DEFAULT, %%s, %%s) ON CONFLICT DO NOTHING", [item, %s])
                return database.commit()
            except psycopg.OperationalError as error:
                print(os.environ["DATABASE_URL"], error, flush=True)
                time.sleep(0.1)
"""


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.stop()


@pytest.fixture
def shop(desk, postgres):
    desk.env |= postgres.variables(desk.env["PATH"])
    return desk


def service(desk, handler, topics=("orders",)):
    return shlex.join(desk.program(f"\n    TOPICS = {list(topics)}{handler}{LOOP}"))


def sweep(desk, status, settings, *flags):
    """The settings go in klamm.toml."""
    orders = [{"key": "alice", "value": f"order-{n}"} for n in range(6)]
    (desk.folder / "orders.jsonl").write_text("\n".join(map(json.dumps, orders)))
    settings = {"input": "orders=orders.jsonl", "jobs": 4, "stall": "1s"} | settings
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
    (desk.folder / "klamm.toml").write_text("".join(lines))
    done = desk.shell(shlex.join(["klamm", "sweep", "--json", *flags]), status)
    assert "sesame" not in done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert result["runs"] > 2 * result["not_reached"]
    return result


def example(shop, status, form, *flags):
    (shop.folder / "examples").symlink_to(ROOT / "examples")
    words = ["klamm", "sweep", "--json", "--config=examples/services/invoices.toml", *flags]
    words += [f"--service=python examples/services/invoices.py {form}"] * (form == "right")
    return json.loads(shop.shell(shlex.join(words), status).stdout)


def test_an_insert_that_is_only_logged_is_followed_from_its_input_to_its_commit(shop, visit):
    only = "--only=Call DATABASE_URL INSERT invoices #2, call lost"

    (failure,) = example(shop, 3, "wrong", only, "--trace=run.html")["failures"]

    assert failure["reason"].startswith("missing in invoices: invoices lacks 1 of its 12 records")
    assert "for the input at orders/" in failure["reason"]
    assert '"INSERT invoices" to DATABASE_URL was lost before it arrived' in failure["reason"]
    page = visit((shop.folder / failure["trace"]).as_uri())
    links = page.locator(".trail a")
    trail = [words.split()[0] for words in links.all_text_contents()]
    assert trail == ["input", "delivered", "call", "committed"]
    links.nth(2).click()
    assert "No reply to its call “INSERT" in page.locator("[aria-selected=true]").text_content()


@full
@pytest.mark.parametrize(("form", "status"), [("wrong", 3), ("right", 0)])
def test_the_example_under_every_fault(shop, form, status):
    result = example(shop, status, form, "--fail-fast")

    assert result["complete"] == (form == "right")


@full
@pytest.mark.parametrize("tls", ["disable", "require"])
def test_a_commit_whose_reply_was_lost_must_not_be_retried_blindly(shop, tls):
    shop.env["TLS"] = tls
    blind = DATABASE | {"service": service(shop, CONNECT + RETRIES % "None"), "trace": "run.html"}

    failure, *_ = sweep(shop, 3, blind, "--try=call-reply-lost", "--fail-fast")["failures"]

    call = {"disable": '"COMMIT invoices"', "require": "call"}[tls]
    assert failure["reason"].startswith("duplicate in rows")
    assert f"{call} to DATABASE_URL was carried out, and its reply was lost" in failure["reason"]
    assert failure["command"].startswith(
        "klamm sweep --try=call-reply-lost --only 'Call DATABASE_URL "
    )
    shop.shell(failure["command"], 3)
    assert not any("sesame" in page.read_text() for page in shop.folder.glob("*.html"))


@full
@pytest.mark.parametrize("tls", ["disable", "require"])
def test_an_upsert_may_be_retried(shop, tls):
    shop.env["TLS"] = tls
    keyed = DATABASE | {"service": service(shop, CONNECT + RETRIES % "item")}

    assert sweep(shop, 0, keyed, "--try=dependency,crash")["complete"]


@full
def test_a_look_before_an_insert_is_overtaken_by_plan(shop):
    handler = """
    def handle(item):
        if not database.execute("SELECT id FROM invoices WHERE item = %s", [item]).fetchall():
            database.execute("INSERT INTO invoices (item) VALUES (%s)", [item])
        database.commit()
    """
    settings = DATABASE | {"service": service(shop, CONNECT + handler), "instances": 2}

    failures = sweep(shop, 3, settings, "--try=client-frozen-after")["failures"]

    look = r"Call DATABASE_URL SELECT invoices \d{4} #"
    assert any(re.match(look, it["fault"]) for it in failures)
    assert not any(it["flaky"] for it in failures)


@full
def test_a_retry_topic_keeps_every_record_but_not_their_order(shop):
    handler = """
    producer = Producer(SAFE)

    def handle(item):
        global database
        try:
            database = connect() if database.closed else database
            database.execute("INSERT INTO invoices (item) VALUES (%s)", [item])
            database.commit()
        except psycopg.OperationalError:
            send(producer, "retries", item)
    """
    program = service(shop, CONNECT + handler, ["orders", "retries"])
    settings = DATABASE | {"service": program, "topic": "retries", "try": "call-lost"}

    result = sweep(shop, 3, settings, "--promise=at-least-once,ordered", "--fail-fast")

    assert result["failures"][0]["reason"].startswith("reordered in rows")
    sweep(shop, 0, settings, "--promise=at-least-once")


@full
@pytest.mark.parametrize(("then", "status"), [("return", 3), ("os._exit(1)", 0)])
def test_a_record_must_outlast_its_retries(shop, then, status):
    handler = f"""
    def handle(item):
        if not any(store(item) for _ in range(%d)):
            {then}

    def store(item):
        try:
            with connect() as database:
                return database.execute("INSERT INTO invoices (item) VALUES (%%s)", [item])
        except psycopg.OperationalError:
            time.sleep(0.5)
    """ % (4 if status else 1)
    settings = DATABASE | {"service": service(shop, CONNECT + handler)}

    sweep(shop, status, settings, "--only=Call DATABASE_URL INSERT invoices #2, call keeps failing")


@full
def test_a_rare_statement_is_struck_beside_a_poll(shop):
    handler = """
    import threading

    def poll(own):
        while True:
            own.execute("SELECT 2 FROM invoices").fetchall()
            own.commit()
            time.sleep(0.005)

    threading.Thread(target=poll, args=[connect()], daemon=True).start()

    def handle(item):
        global database
        try:
            if item == "order-3":
                database.execute("SELECT count(*) FROM pg_class")
        except psycopg.OperationalError:
            database = connect()
            return
        database.execute("INSERT INTO invoices (item) VALUES (%s)", [item])
        database.commit()
    """
    settings = DATABASE | {"service": service(shop, CONNECT + handler), "timeout": "10s"}

    result = sweep(shop, 3, settings, "--only=Call DATABASE_URL SELECT pg_class #1, call lost")

    assert "rows lacks 1 of its 6" in result["failures"][0]["reason"]


def test_postgres_behaves_through_the_proxy_as_without_it(shop):
    source = """
        import psycopg
        database, listener = (psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) for _ in "ab")
        listener.execute("LISTEN news")
        with database.pipeline():
            for n in range(300):
                database.execute("INSERT INTO invoices (item) VALUES (%s)", ["x" * n * 100], prepare=True)
        with database.cursor().copy("COPY invoices (item) FROM STDIN") as copy:
            copy.write("copied\\n" * 50_000)
        database.execute("NOTIFY news, 'stored'")
        rows = database.execute("SELECT item FROM invoices").fetchall()
        print(next(listener.notifies()).payload, len(rows), sum(len(item) for item, in rows))
    """
    before = "--before=" + DATABASE["before"]

    for shop.env["TLS"] in ("disable", "require"):
        for flags in ([], ["--proxy=DATABASE_URL"]):
            assert shop.klamm(0, "run", source, before, *flags).stdout.endswith(
                "stored 50300 4785000\n"
            )


def jdbc(form):
    drivers = ["org.postgresql:postgresql:42.7.8", "com.zaxxer:HikariCP:7.0.2"]
    command = Java.of(KAFKA_CLIENTS, *drivers).command("JdbcSink", HERE / "services/JdbcSink.java")
    return {"service": shlex.join([*command, form]), "proxy": "JDBC_URL"}


def node(form):
    script = str(HERE / "services/pg_sink.js")
    return {"service": shlex.join([*node_with_kafkajs("2.2.4", "pg@8.23.1"), script, form])}


@full
@pytest.mark.parametrize(
    ("driver", "fault", "reason"),
    [
        (jdbc, "JDBC_URL COMMIT invoices #2, call reply lost", "duplicate"),
        (node, "DATABASE_URL INSERT invoices #2, call lost", "missing"),
    ],
    ids=["jdbc", "node"],
)
def test_a_pool_works_through_the_proxy(shop, driver, fault, reason):
    wrong = sweep(shop, 3, DATABASE | driver("wrong"), f"--only=Call {fault}")
    right = sweep(shop, 0, DATABASE | driver("right"), "--try=dependency")

    assert wrong["failures"][0]["reason"].startswith(f"{reason} in rows")
    assert right["not_reached"] == 0


CHARGES = """
    import http.client, http.server, threading
    api = http.client.HTTPConnection(os.environ["PAYMENTS"].removeprefix("http://"), timeout=0.5)
    health = http.server.HTTPServer(("127.0.0.1", int(os.environ["KLAMM_PORT"])), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=health.serve_forever, daemon=True).start()

    def call(*request):
        api.request(*request)
        with api.getresponse() as response:
            return response.read() or response.status

    def handle(item):
        while True:
            try:
                if call("GET", "/health") == call("POST", "/charge?key=1", item, %s) == 200:
                    return
            except OSError:
                api.close()
            time.sleep(0.1)
"""
PAYMENTS = {
    "before": f"""
        {shlex.join([sys.executable, str(HERE / "apps/payments.py")])} $KLAMM_PORT > $KLAMM_TMP/charges 2> /dev/null &
        echo PAYMENTS=http://127.0.0.1:$KLAMM_PORT >> $KLAMM_ENV
    """,
    "proxy": "PAYMENTS",
    "output": "charges=cat $KLAMM_TMP/charges",
    "instances": 2,
    "try": "dependency",
}


@full
def test_a_post_may_be_retried_only_with_a_key(desk):
    def sweep_with(status, headers):
        return sweep(desk, status, PAYMENTS | {"service": service(desk, CHARGES % headers)})

    failures = sweep_with(3, "{}")["failures"]
    keyed = sweep_with(0, '{"Idempotency-Key": item}')

    assert {it["fault"].split(" #")[0] for it in failures} == {"Call PAYMENTS POST /charge"}
    assert {it["fault"].split(", ")[1] for it in failures} == {"call reply lost", "call late"}
    assert (keyed["runs"], keyed["not_reached"]) == (21, 0)


@full
def test_a_call_that_is_put_off_after_its_commit_is_waited_for(desk):
    relay = """
    import queue
    inbox = queue.Queue()
    charge, handle = handle, inbox.put

    def relay():
        while item := inbox.get():
            time.sleep(0.3)
            if call("POST", "/charge", item) != 200:
                time.sleep(15)
                charge(item)

    threading.Thread(target=relay, daemon=True).start()
    """
    settings = PAYMENTS | {"service": service(desk, CHARGES % "{}" + relay), "instances": 1}

    sweep(desk, 0, settings, "--only=Call PAYMENTS POST /charge #6, call fails")


@full
def test_a_job_whose_lease_outlasts_a_kill_is_waited_for(shop):
    handler = """
    import threading
    CLAIM = "UPDATE jobs SET due = now() + '25s' WHERE due < now() RETURNING item"

    def relay(own):
        while True:
            for (item,) in own.execute(CLAIM).fetchall():
                with own.transaction():
                    own.execute("INSERT INTO invoices (item) VALUES (%s)", [item])
                    own.execute("UPDATE jobs SET due = NULL WHERE item = %s", [item])
            time.sleep(0.3)

    database.execute("CREATE TABLE IF NOT EXISTS jobs (item text UNIQUE, due timestamptz)")
    database.commit()
    own = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
    threading.Thread(target=relay, args=[own], daemon=True).start()

    def handle(item):
        database.execute("INSERT INTO jobs VALUES (%s, now()) ON CONFLICT DO NOTHING", [item])
        database.commit()
    """
    settings = DATABASE | {"service": service(shop, CONNECT + handler)}

    sweep(shop, 0, settings, "--only=Call DATABASE_URL INSERT invoices #6, client killed before")


@full
@pytest.mark.parametrize(("command", "status"), [("rpush", 3), ("sadd", 0)])
def test_redis_is_struck_although_klamm_does_not_know_it(desk, command, status):
    server = debian_program("redis-server")
    handler = f"""
    import redis
    handle = lambda item, store=redis.from_url(os.environ["REDIS_URL"]): store.{command}("items", item)
    """
    settings = {
        "before": f"""
            {server} --bind 127.0.0.1 --port $KLAMM_PORT --save '' --dir $KLAMM_TMP > /dev/null &
            echo REDIS_URL=redis://127.0.0.1:$KLAMM_PORT >> $KLAMM_ENV
        """,
        "proxy": "REDIS_URL",
        "output": "items=redis-cli -u $REDIS_URL SORT items ALPHA",
        "service": service(desk, handler),
    }

    result = sweep(desk, status, settings, "--try=dependency")

    assert all("duplicate in items" in it["reason"] for it in result["failures"])
