"""A real broker with an authorizer, and work that uses every right of a command.

As a program, it takes away each printed ACL in turn: python -m tests.support.acls
"""

import contextlib
import json
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from kafka import KafkaAdminClient, admin

from stream_bandit.errors import OperationError
from stream_bandit.join.journal import Journal
from stream_bandit.pipeline.acl import Acl
from stream_bandit.pipeline.broker import Outgoing, Partition
from stream_bandit.pipeline.clients.client import BrokerClient
from stream_bandit.pipeline.workers.worker import run_worker
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.cluster.broker import ClusterBroker
from tests.support.broker import LocalBroker
from tests.support.cli import run_cli
from tests.support.kafka import CLIENTS, await_counts, connect, eventually, flags, fresh_name

LOGINS = ("run", "serve", "other")
QUICK = {"window": "1s", "grace": "0s", "partitions": 1, "gate": True}
QUICK_FLAGS = ["--window=1s", "--grace=0s", "--partitions=1", "--gate"]


class Guarded:
    def __init__(self, address, login_address):
        self.address, self.login_address = address, login_address
        self.admin = connect(address)
        self._stamp = round((time.time() - 60) * 1000)  # every event is due at once
        self._acls = KafkaAdminClient(bootstrap_servers=address)

    def close(self):
        self.admin.close()
        self._acls.close()

    def new_bandit(self):
        """The name of one whose topics an administrator has made."""
        name = fresh_name()
        run_cli(
            "topics", "--create", "--json", *flags(brokers=self.address, name=name), *QUICK_FLAGS
        ).json()
        return name

    def grant(self, login, acls):
        """Return once they, and no others, are in force."""
        anything = admin.ResourcePatternFilter(
            admin.ResourceType.ANY, None, admin.ACLResourcePatternType.ANY
        )
        self._acls.delete_acls(
            [
                admin.ACLFilter(
                    f"User:{login}",
                    None,
                    admin.ACLOperation.ANY,
                    admin.ACLPermissionType.ANY,
                    anything,
                )
            ]
        )
        bindings = [_binding(login, acl) for acl in acls]
        assert not self._acls.create_acls(bindings)["failed"]
        eventually(lambda: self._acls.describe_acls(bindings[-1])[0])

    def connect(self, login, client):
        return connect(self.login_address, client, **_properties(login))

    def flags(self, login, client):
        """For a command, which takes no password in a flag."""
        given = _properties(login) | {"sasl.password": f"env:PASSWORD_{login}"}
        kafka = [f"--kafka={key}={value}" for key, value in given.items()]
        return [*flags(brokers=self.login_address, client=client), *kafka]

    def write(self, topic, *events, partition=0, older=0):
        with contextlib.closing(self.admin.producer([topic])) as producer:
            for event in events:
                producer.send(
                    Outgoing(
                        topic,
                        json.dumps(event).encode(),
                        str(event["id"]).encode(),
                        partition,
                        self._stamp - older * 1000,
                    )
                )
            producer.flush()


@contextlib.contextmanager
def guarded_broker():
    passwords = {f"PASSWORD_{login}": login for login in LOGINS}
    with (
        LocalBroker(logins=LOGINS) as broker,
        contextlib.closing(Guarded(broker.address, broker.login_address)) as guarded,
        mock.patch.dict("os.environ", passwords),
    ):
        yield guarded


def _properties(login):
    sasl = {"sasl.mechanism": "PLAIN", "sasl.username": login, "sasl.password": login}
    return {"security.protocol": "SASL_PLAINTEXT", **sasl}


def _binding(login, acl):
    resource = admin.ResourcePattern(
        admin.ResourceType[acl.resource.upper().replace("-", "_")],
        acl.name,
        admin.ACLResourcePatternType["PREFIXED" if acl.prefixed else "LITERAL"],
    )
    operation = admin.ACLOperation[acl.operation.replace("Configs", "_Configs").upper()]
    return admin.ACL(f"User:{login}", "*", operation, admin.ACLPermissionType.ALLOW, resource)


def printed(name, command):
    listed = run_cli("topics", "--json", f"--name={name}", *QUICK_FLAGS).json()
    return [Acl(**acl) for acl in listed["acls"][command]]


def _shown(number):
    return {"id": number, "action": "boots", "context": {"device": "ios"}}


def _work(guarded, broker, name, **counts):
    """Run a worker until it has these counts. Raises what stops it."""
    settings, stop = PipelineSettings.of(name=name, **QUICK), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(run_worker, broker, settings, time.time, stop)
        try:
            await_counts(guarded.admin, name, 40, unless=worker.done, **counts)
        finally:
            stop.set()
        worker.result()


def use_run(guarded, name, client):
    """Learn, write a dead letter and trim; then restore, with an item, an order and partitions."""
    guarded.write(f"{name}.rewards", {"id": 1})
    guarded.write(f"{name}.impressions", _shown(1), {"id": "no action"})
    with guarded.connect("run", client) as broker:
        _work(guarded, broker, name, examples=1, rewards=1, rejected=1)
        run_cli("add", "coat", "--json", *flags(brokers=guarded.address, name=name)).json()
        guarded.write(f"{name}.catalogue", {"id": "boots", "colour": "red"})
        for topic, event in (("rewards", {"id": 2}), ("impressions", _shown(2))):
            guarded.admin.grow(f"{name}.{topic}", 2)
            guarded.write(f"{name}.{topic}", event, partition=1)
        with mock.patch.object(Journal, "worth_rewriting", new=True):  # as a long run makes it
            _work(guarded, broker, name, examples=2, rewards=2)


def use_client(guarded, name, client):
    settings = PipelineSettings.of(name=name)
    with (
        guarded.connect("serve", client) as broker,
        BrokerClient(broker, settings.topics, settings.fields, time.time) as chooser,
    ):
        chooser.reward(chooser.choose({"device": "ios"}, ["boots"]).id)


def use_replay(guarded, name, client):
    """Of inputs whose first records are gone, as in any topic with a retention."""
    for topic, event in (("impressions", _shown(0)), ("rewards", {"reward": 0})):
        guarded.write(f"{name}.{topic}", event | {"id": 1}, event | {"id": 2}, older=3600)
        guarded.admin.trim({Partition(f"{name}.{topic}", 0): 1})
    guarded.write(f"{name}.impressions", _shown(3))
    guarded.write(f"{name}.rewards", {"id": 3, "reward": 5})
    with tempfile.TemporaryDirectory() as folder:
        options = flags(name=name, window="1s", grace="0s", out=f"{folder}/p")
        outcome = run_cli("replay", "--json", *options, *guarded.flags("other", client))
    if outcome.status == 1:
        raise OperationError(outcome.err)
    return outcome.json()


USES = {"run": ("run", use_run), "serve": ("serve", use_client), "replay": ("other", use_replay)}


def refusal_without(guarded, command, client, index):
    """The ACL at this place of the printed list, and the error without it, if there is one."""
    name, (login, use) = guarded.new_bandit(), USES[command]
    if command == "serve":  # it reads the gate's topic only once a gated learner has published
        guarded.grant("run", printed(name, "run"))
        use_run(guarded, name, client)
    acls = printed(name, command)
    missing = acls.pop(index)
    guarded.grant(login, acls)
    try:
        use(guarded, name, client)
    except OperationError as error:
        return missing, str(error).strip()
    return missing, ""


def main():
    """With --unchecked there is no check at the start, so an error shows that the ACL is used."""
    unchecked, wrong = "--unchecked" in sys.argv, 0
    with guarded_broker() as guarded, contextlib.ExitStack() as patches:
        if unchecked:
            patches.enter_context(mock.patch.object(ClusterBroker, "denied", return_value=[]))
        for client in CLIENTS:
            for command in USES:
                for index in range(len(printed("any", command))):
                    missing, error = refusal_without(guarded, command, client, index)
                    right = bool(error) if unchecked else str(missing) in error
                    wrong += not right
                    print("ok" if right else "WRONG", client, command, f"{missing}:", error)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
