"""What the result of a job can do, whether a command prints it or a notebook shows it."""

import dataclasses
from typing import Any

from ..errors import Caveats
from ..values import printable
from .as_html import html_page, notebook_cell
from .as_markdown import markdown_lines
from .as_terminal import terminal_lines
from .document import Document, Medium, caveats, plain
from .text import dumps


class Result(Caveats):
    """A subclass gives its `document`, and gets every way of showing it."""

    def document(self, medium: Medium) -> Document:
        raise NotImplementedError

    def json_fields(self) -> dict[str, Any]:
        """By default, those of the dataclass. A dataframe stands for its rows."""
        names = [one.name for one in dataclasses.fields(self) if one.name not in ("notes", "problems", "errors")]
        return {name: getattr(self, name) for name in names}

    def to_json(self) -> str:
        return dumps(self.json_fields() | {"errors": self.troubles, "notes": self.notes})

    def to_csv(self) -> str:
        """Of its main table, if it has one."""
        raise NotImplementedError

    def to_markdown(self) -> str:
        return "\n".join(markdown_lines(self._with_caveats(Medium.MARKDOWN)))

    def to_html(self) -> str:
        """One page, which works offline."""
        return html_page(self._with_caveats(Medium.PAGE))

    def _repr_html_(self) -> str:
        return notebook_cell(self._with_caveats(Medium.NOTEBOOK))

    def __str__(self) -> str:
        """As its command prints it."""
        document = self._with_caveats(Medium.TERMINAL)
        remarks = (printable(plain(remark)) for remark in caveats(document))
        return "\n".join([*terminal_lines(document, colour=False), *remarks])

    def __repr__(self) -> str:
        return str(self)

    def _with_caveats(self, medium: Medium) -> Document:
        document = self.document(medium)
        document.notes, document.errors = self.notes, self.troubles
        return document
