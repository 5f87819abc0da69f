"""An executed notebook as one HTML page, which needs no network and runs no script."""

import json
import re
from collections.abc import Mapping
from copy import deepcopy
from html import escape
from pathlib import Path
from typing import Any

from recsys_accel.extras import require

_TEMPLATE = """{% extends "classic/base.html.j2" %}
{% block any_cell %}{% if "solution" in cell.metadata.get("tags", []) %}
<details><summary>Solution</summary>{{ super() }}</details>{% else %}{{ super() }}{% endif %}
{% endblock any_cell %}"""

_CODE_OR_FORMULA = re.compile(r"(`+).*?\1|\$\$(.+?)\$\$|\$([^$\n]+)\$", re.DOTALL)
_BAR = re.compile(r"<mo[^>]*>(&#x02016;|&#x0007C;)</mo>")
"""Unlike LaTeX, a browser would stretch a norm's bars to the height of the whole formula."""

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def title_of(notebook: Any) -> str:
    """Return the first heading."""
    found = (
        re.match(r"# (.+)", cell.source) for cell in notebook.cells if cell.cell_type == "markdown"
    )
    return next((match[1] for match in found if match), "Notebook")


def page_of(
    notebook: Any, figures: Any, *, code: bool, links: Mapping[str, str] | None = None
) -> str:
    """Return the page, with the figures as JSON in an element named ``figures``.

    ``links`` has the addresses of other pages, by their labels.
    """
    nbconvert, to_mathml = (
        require(name, "Writing a page", "notebooks")
        for name in ("nbconvert", "latex2mathml.converter")
    )
    notebook, formulas = deepcopy(notebook), []

    def set_aside(found: re.Match[str]) -> str:
        """Browsers draw MathML themselves. nbconvert would leave formulas to a script."""
        if found[1]:
            return found[0]
        drawn = to_mathml.convert(found[2] or found[3], display="block" if found[2] else "inline")
        formulas.append(_BAR.sub(r'<mo stretchy="false" lspace="0" rspace="0">\1</mo>', drawn))
        return f"\ue000{len(formulas) - 1}\ue001"

    notebook.cells = [
        cell
        for cell in notebook.cells
        if "injected-parameters" not in cell.metadata.get("tags", [])
    ]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = re.sub(
                r"(\]\([\w-]+)\.ipynb\)", r"\1.html)", _CODE_OR_FORMULA.sub(set_aside, cell.source)
            )
    exporter = nbconvert.HTMLExporter(
        template_name="classic",
        raw_template=_TEMPLATE,
        exclude_input=not code,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    body = exporter.from_notebook_node(notebook)[0]
    for number, formula in enumerate(formulas):
        body = body.replace(f"\ue000{number}\ue001", formula, 1)
    data = json.dumps(figures).replace("<", "\\u003c")
    data = f'<script type="application/json" id="figures">{data}</script>'
    return _page(title_of(notebook), f"{_menu(links)}{body}{_menu(links)}{data}")


def index_of(titles: Mapping[str, str]) -> str:
    """Return a page that links others, given their titles by address."""
    items = "".join(
        f'<li><a href="{escape(address)}">{escape(title)}</a></li>'
        for address, title in titles.items()
    )
    return _page("The recsys-accel course", f"<h1>The recsys-accel course</h1><ul>{items}</ul>")


def _menu(links: Mapping[str, str] | None) -> str:
    items = "".join(
        f'<a href="{escape(address)}">{escape(label)}</a>'
        for label, address in (links or {}).items()
    )
    return f"<nav>{items}</nav>" if items else ""


def _page(title: str, body: str) -> str:
    colours = (
        require("pygments.formatters", "Writing a page", "notebooks")
        .HtmlFormatter()
        .get_style_defs(".highlight")
    )
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{colours}\n{style}</style></head>"
        f"<body>{body}</body></html>\n"
    )
