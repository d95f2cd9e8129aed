"""The templates' environment, which the report and the app share."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from micad.report import charts, words


@cache
def environment(*packages: str) -> Environment:
    """Return a Jinja environment that escapes all text. `packages` add their templates to ours."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, "micad.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # folding constants takes longer than rendering a report
    )
    templates.globals.update(words=words, charts=charts)
    templates.filters.update(
        count="{:,.0f}".format,
        along="{:.1%}".format,
        figure=words.figure,
        percent=words.percent,
        amount=words.amount,
        money=words.money,
        sums=words.sums,
        age=words.age,
        moment=words.moment,
    )
    return templates
