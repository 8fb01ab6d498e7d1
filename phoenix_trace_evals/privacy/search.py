"""What the finders of private text share."""

import re
from typing import NamedTuple

from ..patterns import regex

_PLAIN = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {
    **dict.fromkeys([0xA0, *range(0x2002, 0x200C), 0x202F, 0x3000], ord(" ")),
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], ord("-")),
    **dict.fromkeys(map(ord, "“”„«»「」"), ord('"')),
    **dict.fromkeys(map(ord, "‘’"), ord("'")),
}
_FANCY = regex(f"[{''.join(map(chr, _PLAIN))}]+")
_ID_LABEL = regex(
    r"(?:order|booking|invoice|reservation|tracking|ticket|transaction|reference|\bref|sku|item|product|amount|total"
    r"|price|(?<![a-z])id|pedido|commande|bestell|ordine|заказ|订单|注文|주문)"
    r"""[ _-]?(?:ids?|number|no\.?|nummer|ung|号|番号|번호|[аеу])?(?: is|是|は)?[ \\"':=#№]{0,6}\Z""",
    re.IGNORECASE,
)
_LONGEST_ID_LABEL = 32


class Found(NamedTuple):
    start: int
    end: int
    kind: str  # the word in its placeholder
    value: str = ""  # what is the same however it is written, if that is not its text


def plain(text: str) -> str:
    """A copy of the same length, with ASCII for wide characters and typographers' spaces, dashes and quotes."""
    return text if text.isascii() else _FANCY.sub(lambda found: found[0].translate(_PLAIN), text)


def is_called_an_id(text: str, start: int) -> bool:
    """The value here follows "order" or the like, so its shape alone does not make it private."""
    return _ID_LABEL.search(text, max(start - _LONGEST_ID_LABEL, 0), start) is not None
