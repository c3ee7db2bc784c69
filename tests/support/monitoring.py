"""In-memory streams with traffic, and what monitoring says of them."""

import itertools
import random
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from stream_bandit.monitoring import report_of
from stream_bandit_connectors.memory import MemoryStreams

RATES = {"boots": 0.2, "coat": 0.6}


class Traffic:
    def __init__(self, **settings):
        self.streams = MemoryStreams(**{"window": "1m", "grace": "1s", "seed": 0, **settings})
        self.streams.advance(1_800_000_000)
        self._random, self._ids = random.Random(0), itertools.count()

    def round(self, count=200, rates=RATES, after=4, prefix="", wait=80, **fields):
        """Impressions, their rewards `after` seconds, and time for them to be learned."""
        streams, rewarded = self.streams, []
        for action in itertools.islice(itertools.cycle(rates), count):
            context = {"device": self._random.choice(["ios", "web"])}
            event = {"id": next(self._ids), "action": action, "context": context}
            streams.send(event | fields)
            if self._random.random() < rates[action]:
                rewarded.append({"id": f"{prefix}{event['id']}"})
        streams.advance(after)
        streams.send(*rewarded)
        streams.advance(wait)
        return len(rewarded)

    @property
    def snapshot(self):
        return self.streams._newest()

    def report(self, later=0):
        return report_of("shop", self.snapshot, self.streams.now + later)

    def findings(self, later=0):
        return {finding.code: finding for finding in self.report(later).findings}


class View:
    """Stands in for a worker with one stage."""

    def __init__(self, stage, manifest=None):
        self.stages, self.manifest = lambda: [stage], lambda: manifest


def samples_of(text):
    """Each sample's value, under its name and the labels other than `bandit`."""
    return {
        (each.name, *(value for name, value in each.labels.items() if name != "bandit")): each.value
        for family in text_string_to_metric_families(text.decode())
        for each in family.samples
    }


def fetch(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers), timeout=60) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()
