"""The manual's commands that need a learner at work run against one, with live traffic."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path

from stream_bandit_connectors.kafka import Client
from tests.support.cli import run_cli
from tests.support.kafka import Program, Worker, await_counts, connect, eventually, fresh_name
from tests.support.manual import ROOT, shell_commands
from tests.support.serving import Caller, Served

# Control comes last, since it ends by promoting a shadow.
PAGES = "catalogue", "monitoring", "lift", "serving", "operations", "control"


class Shop:
    """The manual's bandit `shop`, under a name of its own."""

    def __init__(self, brokers, running):
        self.brokers, self.name, self.running = brokers, fresh_name(), running
        running.enter_context(Worker(brokers, self.name))
        self.client = running.enter_context(Client(brokers, self.name))
        eventually(lambda: self.visit() and self.client.policy.summary().examples)

    def visit(self):
        for unit in range(10):
            choice = self.client.choose({}, ["boots", "coat"], unit=unit, own="coat")
            self.client.reward(choice.id, float(choice.action == "boots"))
        time.sleep(0.1)
        return True

    def follow(self, program, *words):
        if program == "curl":
            address, _, body = words
            status, answer = self.caller.ask(address.removeprefix("localhost:8000"), body.encode())
            assert status == 200, answer
            return
        second = fresh_name()
        command, *arguments = (self.own(word, second) for word in words)
        if command == "serve":
            server = self.running.enter_context(Served(*arguments, "--port=0"))
            self.caller = Caller(server.url)
            self.running.callback(self.caller.connection.close)
            self.caller.post("reward", id=self.caller.post("choose", context={})["id"])
        elif command == "run":
            worker = Program([sys.executable, "-m", "stream_bandit.cli", "run", *arguments])
            self.running.enter_context(worker)
            name = f"{self.name}.shadow-fm" if "--shadow" in arguments else second
            with connect(self.brokers) as broker:
                await_counts(broker, name, unless=worker.assert_alive)
            if name == second:
                assert worker.stop() == 0
        elif command == "compare":  # it needs impressions that neither learner has learned
            eventually(lambda: self.visit() and run_cli(command, *arguments).status == 0)
        else:
            outcome = run_cli(command, *arguments)
            assert outcome.status == 0, outcome.err

    def own(self, word, second):
        names = {"localhost:9092": self.brokers, "shop": self.name, "shop2": second}
        names |= {f"shop.{kind}": f"{self.name}.{kind}" for kind in ("impressions", "rewards")}
        return names.get(word, word)


def test_commands_for_a_live_bandit_run(brokers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAM_BANDIT_WINDOW", "500ms")
    monkeypatch.setenv("STREAM_BANDIT_GRACE", "500ms")
    Path("items.csv").write_text("item_id,price\nboots,80\ncoat,120\n")
    with ExitStack() as running:
        shop = Shop(brokers, running)
        shop.client.policy.save("shop.policy")
        for page in PAGES:
            commands = list(shell_commands(ROOT / "docs" / f"{page}.md"))
            assert commands, page
            for words in commands:
                shop.follow(*words)
