from playwright.sync_api import expect

from stream_bandit.monitoring import live_page, report_of
from stream_bandit.monitoring.server import serve_monitor
from tests.support.browser import visit
from tests.support.monitoring import Traffic

NAMES = ["<img src=x onerror=alert(1)>", "</svg></table><script>alert(2)</script>", "a&amp;b"]
PATIENCE = 60_000


class Shown:
    def __init__(self, report):
        self.current = report

    def report(self):
        return self.current


def test_the_page_shows_names_as_text_and_follows_the_learner():
    traffic, shown = Traffic(), Shown(report_of("<i>shop", None, 0))
    for _ in range(3):
        traffic.round(rates=dict.fromkeys(NAMES, 0.3))
    monitor = serve_monitor(shown, "127.0.0.1", 0)
    with visit(url := monitor.__enter__()) as (page, requests, problems):
        expect(page.locator("h1")).to_contain_text("<i>shop")
        expect(page.locator("#live h2")).to_have_text("Needs action")
        shown.current = traffic.report()
        expect(page.locator("#live h2")).to_have_text("All is well", timeout=PATIENCE)
        assert sorted(page.locator("#actions bdi").all_inner_texts()) == sorted(NAMES)
        expect(page.locator("#actions circle")).to_have_count(3)
        expect(page.locator("#reward .main circle")).to_have_count(3)
        expect(page.locator("#delay")).to_contain_text("window 1m")
        assert (set(requests), problems) == ({url}, [])
        monitor.__exit__(None, None, None)
        expect(page.locator("#offline")).to_be_visible(timeout=PATIENCE)


def test_the_page_can_be_made_at_every_stage_of_a_start():
    traffic = Traffic(window="250ms")
    assert "Nothing is learned yet" in live_page(traffic.report())
    traffic.round(1, rates={"boots": 1}, after=0)
    assert "window 0.25s" in live_page(traffic.report())
