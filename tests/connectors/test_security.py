"""TLS and SASL on a real broker with one listener of each kind, and where secrets may not go."""

import logging
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from kafka import KafkaAdminClient
from kafka.admin import UserScramCredentialUpsertion

from stream_bandit.errors import InputError, OperationError
from stream_bandit.pipeline.broker import BrokerError
from stream_bandit.settings.topics import ConnectionSettings
from stream_bandit_connectors import confluent
from stream_bandit_connectors.kafka import Client
from stream_bandit_connectors.kafka.properties import resolve
from tests.support.broker import LocalBroker
from tests.support.cli import run_cli
from tests.support.kafka import (
    CLIENTS,
    Worker,
    await_counts,
    connect,
    eventually,
    flags,
    fresh_name,
)

MARK = "tulip"
PASSWORD = f"{MARK},{MARK}=7,x"
LISTENERS = ("SSL", "MUTUAL", "SASL_PLAINTEXT", "SASL_SSL", "MISNAMED")
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
LOGINS = [
    ("SSL", None),
    ("MUTUAL", None),
    *((listener, way) for listener in ("SASL_PLAINTEXT", "SASL_SSL") for way in ("PLAIN", *SCRAM)),
]


def write_certificates(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for name, host in ("broker", "127.0.0.1"), ("misnamed", "elsewhere.example"):
        issued = authority.issue_cert(host)
        key = private_key(issued, serialization.NoEncryption())
        (folder / f"{name}.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())
    client = authority.issue_cert("client.example")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    locked = serialization.BestAvailableEncryption(PASSWORD.encode())
    (folder / "client.key").write_bytes(private_key(client, locked))
    (folder / "password").write_text(PASSWORD + "\n")


def private_key(issued, encryption):
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_certificates(path := tmp_path_factory.mktemp("certificates"))
    return path


@pytest.fixture(scope="module")
def secured(folder):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in LISTENERS]
        ports = [server.getsockname()[1] for server in servers]
    at = {name: f"127.0.0.1:{port}" for name, port in zip(LISTENERS, ports, strict=True)}
    properties = {
        "listeners": ",".join(f"{name}://{address}" for name, address in at.items()),
        "listener.security.protocol.map": "MUTUAL:SSL,MISNAMED:SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.misnamed.ssl.keystore.location": folder / "misnamed.pem",
        "sasl.enabled.mechanisms": ",".join(["PLAIN", *SCRAM]),
    }
    module = "org.apache.kafka.common.security"
    for prefix in ("listener.name.sasl_plaintext", "listener.name.sasl_ssl"):
        plain = f'{module}.plain.PlainLoginModule required user_ann="{PASSWORD}";'
        properties[f"{prefix}.plain.sasl.jaas.config"] = plain
        for way in SCRAM:
            scram = f"{module}.scram.ScramLoginModule required;"
            properties[f"{prefix}.{way.lower()}.sasl.jaas.config"] = scram

    def login(listener, mechanism=None):
        given = {"security.protocol": listener if mechanism else "SSL"}
        if listener != "SASL_PLAINTEXT":
            given["ssl.ca.location"] = str(folder / "ca.pem")
        if listener == "MUTUAL":
            given["ssl.certificate.location"] = str(folder / "client.pem")
            given["ssl.key.location"] = str(folder / "client.key")
            given["ssl.key.password"] = f"file:{folder}/password"
        if mechanism:
            given |= {"sasl.mechanism": mechanism, "sasl.username": "ann"}
            given["sasl.password"] = f"file:{folder}/password"
        return given

    with LocalBroker(properties=properties) as broker:
        with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
            for way in SCRAM:
                user = UserScramCredentialUpsertion("ann", way, PASSWORD)
                admin.alter_user_scram_credentials([user])
        yield SimpleNamespace(at=at | {"PLAINTEXT": broker.address}, login=login)


def as_flags(properties):
    return [f"--kafka={key}={value}" for key, value in properties.items()]


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("library", "listener", "mechanism"),
    [("kafka-python", *login) for login in LOGINS]
    + [("confluent", *login) for login in (LOGINS[1], LOGINS[2], LOGINS[-1])],
)
def test_every_command_works_and_shows_no_secret(
    secured, library, listener, mechanism, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG)
    address, login, name = secured.at[listener], secured.login(listener, mechanism), fresh_name()
    where = [*flags(brokers=address, name=name, partitions=1, client=library), *as_flags(login)]
    (tmp_path / "log.csv").write_text("time,action,reward\n1772355600,boots,1\n")
    sent = run_cli("send", tmp_path / "log.csv", *where)
    assert sent.status == 0, sent.err
    from_variable = {key: "env:LOGIN" for key in login if key.endswith("password")}
    arguments, env = as_flags(login | from_variable), {**os.environ, "LOGIN": PASSWORD}
    with (
        Worker(address, name, *arguments, env=env, client=library) as worker,
        connect(address, library, **login) as broker,
    ):
        snapshot = await_counts(broker, name, examples=1)
        assert worker.stop() == 0
        shown = [worker.log, repr(snapshot.values), repr(snapshot.extra), repr(vars(broker))]
    inspected = run_cli("inspect", *where, "--json")
    assert inspected.json()["examples"] == 1
    with (confluent.Client if library == "confluent" else Client)(
        address, name, kafka=login
    ) as client:
        eventually(lambda: client.version)
        assert client.choose({}).action == "boots"
    assert library == "confluent" or "Sending request" in caplog.text
    assert MARK not in "".join([*shown, sent.err, inspected.out, inspected.err, caplog.text])


@pytest.mark.kafka
@pytest.mark.parametrize("library", CLIENTS)
def test_a_failed_connection_names_its_likely_cause(secured, folder, library):
    login, wrong = secured.login, {"sasl.password": MARK}
    cases = [
        ("SASL_SSL", login("SASL_SSL", "PLAIN") | wrong, "refused the login"),
        ("SASL_PLAINTEXT", login("SASL_PLAINTEXT", SCRAM[1]) | wrong, "refused the login"),
        ("SSL", login("SSL") | {"ssl.ca.location": folder / "other-ca.pem"}, "not trusted"),
        ("SSL", {"security.protocol": "SSL"}, "not trusted"),
        ("MISNAMED", login("SSL"), "another host name"),
        ("MUTUAL", login("SSL"), "client certificate"),
        ("SSL", {}, "security.protocol"),
        ("SASL_SSL", login("SSL"), "security.protocol"),
        ("SASL_PLAINTEXT", {}, "security.protocol"),
        ("PLAINTEXT", login("SSL"), "security.protocol"),
        ("PLAINTEXT", login("SASL_PLAINTEXT", "PLAIN"), "takes no SASL"),
    ]

    def complaint(case):
        with pytest.raises((OperationError, BrokerError)) as caught:
            connect(secured.at[case[0]], library, **case[1])
        return str(caught.value)

    threads, started = threading.active_count(), time.monotonic()
    with ThreadPoolExecutor(len(cases)) as pool:
        complaints = list(pool.map(complaint, cases))
    assert time.monotonic() - started < 30
    assert [(c, said) for c, said in zip(cases, complaints, strict=True) if c[2] not in said] == []
    assert MARK not in "".join(complaints)
    eventually(lambda: threading.active_count() <= threads, 5)


@pytest.mark.kafka
def test_a_wrong_password_is_one_line_and_exit_1(secured):
    login = secured.login("SASL_SSL", SCRAM[0]) | {"sasl.password": "env:LOGIN"}
    env = {**os.environ, "LOGIN": MARK}
    with Worker(secured.at["SASL_SSL"], "shop", *as_flags(login), env=env) as worker:
        assert worker.process.wait(30) == 1
        (line,) = worker.log.splitlines()
    assert "refused the login" in line


@pytest.mark.kafka
@pytest.mark.parametrize("library", CLIENTS)
def test_the_check_of_host_names_can_be_turned_off(secured, library):
    login = secured.login("SSL") | {"ssl.check.hostname": "false"}
    with closing(connect(secured.at["MISNAMED"], library, **login)) as broker:
        assert broker.partitions(fresh_name()) == 0


@pytest.mark.parametrize(
    "pair", ["sasl.password=", "SSL_KEY_PASSWORD=", "sasl.jaas.config=", "proxy.url=http://a@"]
)
def test_a_secret_in_a_flag_is_refused(pair):
    outcome = run_cli("inspect", "--kafka", pair + PASSWORD)
    assert outcome.status == 2
    assert "=env:NAME" in outcome.err
    assert MARK not in outcome.err


def test_a_password_in_the_variable_is_whole_and_never_shown(monkeypatch):
    text = f"security.protocol=SASL_SSL,sasl.password={PASSWORD},sasl.username=ann"
    settings = ConnectionSettings(kafka=text + ",sasl.mechanism=PLAIN")
    assert resolve(settings.kafka)["sasl_plain_password"] == PASSWORD
    monkeypatch.setenv("STREAM_BANDIT_KAFKA", text)
    assert MARK not in repr(settings) + run_cli("run", "--help").out


def test_unusable_credentials_are_refused_before_connecting(folder):
    tls = {"security.protocol": "SSL", "ssl.certificate.location": folder / "client.pem"}
    tls["ssl.key.location"] = folder / "client.key"
    for given, complaint in [
        (tls, "ssl.key.password is wrong"),
        (tls | {"ssl.key.password": MARK}, "ssl.key.password is wrong"),
        (tls | {"ssl.ca.location": folder / "password"}, "not a PEM file"),
        ({"sasl.password": MARK}, "need security.protocol"),
        ({"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"}, "needs sasl.username"),
    ]:
        with pytest.raises(InputError, match=complaint):
            resolve(given)
