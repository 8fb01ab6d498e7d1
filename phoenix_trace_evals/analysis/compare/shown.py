"""The forms that a comparison can be shown in."""

from typing import Any


class Shown:
    def to_json(self: Any) -> str:
        from ...render.compare.json import document

        return document(self)

    def to_markdown(self: Any) -> str:
        from ...render.compare.markdown import markdown_lines

        return "\n".join(markdown_lines(self))

    def to_html(self: Any) -> str:
        """One page, which works offline."""
        from ...render.compare.html import whole_page

        return whole_page(self)

    def _repr_html_(self: Any) -> str:
        from ...render.compare.html import fragment

        return fragment(self)

    def __str__(self: Any) -> str:
        from ...render.compare.terminal import plain_text

        return plain_text(self)
