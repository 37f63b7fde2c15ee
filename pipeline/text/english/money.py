"""Currencies, and sums in them."""

import re

from firstword.pipeline.text.english import numbers
from firstword.pipeline.text.english.units import inflect

# The currency, its hundredth part, and how it is written.
_CURRENCIES = (
    ("dollar", "cent", "$ ＄"),
    ("US dollar", "cent", "US$ USD"),
    ("Canadian dollar", "cent", "C$ CA$ CAD"),
    ("Australian dollar", "cent", "A$ AU$ AUD"),
    ("New Zealand dollar", "cent", "NZ$ NZD"),
    ("Hong Kong dollar", "cent", "HK$ HKD"),
    ("Singapore dollar", "cent", "S$ SGD"),
    ("euro", "cent", "€ EUR"),
    ("pound", "penny|pence", "£ GBP"),
    ("yen|yen", "", "¥ ￥ JPY"),
    ("yuan|yuan", "", "CN¥ CNY RMB"),
    ("rupee", "paisa|paise", "₹ INR Rs"),
    ("won|won", "", "₩ KRW"),
    ("ruble", "kopek", "₽"),
    ("Swiss franc", "centime", "CHF"),
    ("real|reais", "centavo", "R$ BRL"),
    ("peso", "centavo", "₱ MX$ MXN"),
    ("lira|lira", "", "₺"),
    ("shekel", "", "₪"),
    ("naira|naira", "", "₦"),
    ("baht|baht", "", "฿"),
    ("dong|dong", "", "₫"),
    ("zloty|zloty", "", "zł PLN"),
    ("Swedish krona|Swedish kronor", "", "SEK"),
    ("Norwegian krone|Norwegian kroner", "", "NOK"),
    ("Danish krone|Danish kroner", "", "DKK"),
    ("hryvnia", "", "₴"),
    ("bitcoin|bitcoin", "", "₿ BTC"),
)
CURRENCIES = {sign: (whole, part) for whole, part, signs in _CURRENCIES for sign in signs.split()}
SIGN = "(?:" + "|".join(map(re.escape, sorted(CURRENCIES, key=len, reverse=True))) + ")"
_WITH_CENTS = re.compile(r"([\d,]*)\.(\d\d)")


def name(sign: str, *, many: bool = True) -> str:
    return inflect(CURRENCIES[sign][0], many=many)


def has_cents(written: str) -> bool:
    return _WITH_CENTS.fullmatch(written) is not None


def say_sum(sign: str, written: str, *, adjective: bool = False) -> str:
    """With `adjective`, as in "a five dollar fee"."""
    part = CURRENCIES[sign][1]
    found = _WITH_CENTS.fullmatch(written)
    if not found or not part:
        return f"{numbers.amount(written)} {name(sign, many=written != '1' and not adjective)}"
    whole, cents = found[1] or "0", int(found[2])
    said = []
    if whole != "0" or not cents:
        said.append(say_sum(sign, whole, adjective=adjective))
    if cents:
        said.append(f"{numbers.cardinal(cents)} {inflect(part, many=cents != 1 and not adjective)}")
    return " and ".join(said)
