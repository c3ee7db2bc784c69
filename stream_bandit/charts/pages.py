"""Templates that escape all they are given, with the charts and the style at hand."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from stream_bandit.charts.scales import linear, number, percent, timeline


@cache
def templates(package: str) -> Environment:
    """The `templates` folder of `package`, which may use `page.html` and `charts.html`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("stream_bandit.charts")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, percent=percent)
    environment.globals.update(linear=linear, timeline=timeline)
    return environment
