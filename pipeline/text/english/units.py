"""Units of measure, and what they are called."""

import re

from firstword.pipeline.text.cursor import Vocabulary

# A name is "singular|plural" where adding an "s" would be wrong.
_NAMES = {
    "kilometer": "km kms",
    "meter": "m",
    "centimeter": "cm",
    "millimeter": "mm",
    "micrometer": "µm μm",
    "nanometer": "nm",
    "mile": "mi",
    "yard": "yd yds",
    "foot|feet": "ft ′",
    "inch|inches": "in ″",
    "square foot|square feet": "sqft",
    "square meter": "sqm",
    "hectare": "ha",
    "kilogram": "kg kgs Kg KG",
    "gram": "g",
    "milligram": "mg",
    "microgram": "mcg µg μg",
    "pound": "lb lbs",
    "ounce": "oz",
    "liter": "L l",
    "deciliter": "dL dl",
    "centiliter": "cl",
    "milliliter": "ml mL",
    "gallon": "gal",
    "quart": "qt",
    "point": "pt pts",
    "teaspoon": "tsp tsps Tsp",
    "tablespoon": "tbsp tbsps Tbsp tbs Tbs",
    "year": "yr yrs",
    "month": "mo mos",
    "week": "wk wks",
    "hour": "h hr hrs",
    "minute": "min mins",
    "second": "s sec secs",
    "millisecond": "ms",
    "microsecond": "µs μs",
    "nanosecond": "ns",
    "mile per hour|miles per hour": "mph MPH",
    "kilometer per hour|kilometers per hour": "kph kmh",
    "mile per gallon|miles per gallon": "mpg MPG",
    "knot": "kn kt kts",
    "revolution per minute|revolutions per minute": "rpm",
    "beat per minute|beats per minute": "bpm",
    "frame per second|frames per second": "fps",
    "word per minute|words per minute": "wpm",
    "part per million|parts per million": "ppm",
    "degree": "° º deg",
    "degree Celsius|degrees Celsius": "°C ºC °c ℃",
    "degree Fahrenheit|degrees Fahrenheit": "°F ºF °f ℉",
    "degree north|degrees north": "°N",
    "degree south|degrees south": "°S",
    "degree east|degrees east": "°E",
    "degree west|degrees west": "°W",
    "percent|percent": "% ％ pct",
    "per mille|per mille": "‰",
    "kilobyte": "KB kB kb",
    "megabyte": "MB mb",
    "gigabyte": "GB gb",
    "terabyte": "TB tb",
    "petabyte": "PB",
    "kibibyte": "KiB",
    "mebibyte": "MiB",
    "gibibyte": "GiB",
    "megabit": "Mb Mbit",
    "gigabit": "Gb Gbit",
    "kilobit per second|kilobits per second": "kbps Kbps",
    "megabit per second|megabits per second": "Mbps mbps",
    "gigabit per second|gigabits per second": "Gbps",
    "hertz|hertz": "Hz",
    "kilohertz|kilohertz": "kHz",
    "megahertz|megahertz": "MHz",
    "gigahertz|gigahertz": "GHz",
    "watt": "W",
    "kilowatt": "kW",
    "megawatt": "MW",
    "gigawatt": "GW",
    "watt hour": "Wh",
    "kilowatt hour": "kWh",
    "megawatt hour": "MWh",
    "volt": "V",
    "kilovolt": "kV",
    "milliamp": "mA",
    "amp hour": "Ah",
    "milliamp hour": "mAh",
    "ohm": "Ω Ω",
    "horsepower|horsepower": "hp",
    "newton meter": "Nm",
    "kilojoule": "kJ",
    "calorie": "cal Cal",
    "kilocalorie": "kcal",
    "decibel": "dB",
    "kilopascal": "kPa",
    "hectopascal": "hPa",
    "millibar": "mbar",
    "atmosphere": "atm",
    "millimeter of mercury|millimeters of mercury": "mmHg",
    "mole": "mol",
    "millimole": "mmol",
    "pixel": "px",
    "megapixel": "MP",
    "cent": "¢",
}
_UNITS = {written: name for name, forms in _NAMES.items() for written in forms.split()}
_POWERS = {"²": "square", "³": "cubic", "2": "square", "3": "cubic"}
_LENGTHS = ("km", "m", "cm", "mm", "mi", "yd", "ft", "in")
_UNITS |= {
    unit + power: "|".join(f"{word} {name}" for name in _UNITS[unit].split("|"))
    for unit in _LENGTHS
    for power, word in _POWERS.items()
}
_ALONE = frozenset(
    ["mph", "kph", "kWh", "km", "kg", "lb", "lbs", "oz", "tsp", "tbsp", "°C", "°F", "ft", "hrs", "mins", "m/s", "m/s²"]
)

MODIFIERS = {"sq": "square", "cu": "cubic", "fl": "fluid"}
WORDS = Vocabulary([*_UNITS, *MODIFIERS], joiners="/")
MEASURES = Vocabulary("cup teaspoon tablespoon pound ounce inch foot mile hour gallon pint quart liter stick acre")
_PER = re.compile(r"(\d*)([^\W\d_]+[²³]?)")


def name(written: str, *, many: bool) -> str | None:
    """Also reads rates: "km/h", "mg/day", and "/month" by itself."""
    unit, *rates = written.split("/")
    if unit and unit not in _UNITS:
        return None
    said = inflect(_UNITS[unit], many=many) if unit else ""
    for rate in rates:
        if not (per := _PER.fullmatch(rate)):
            return None
        count, word = per.groups()
        if word == "s²":
            word = "second squared"
        said += f" per {count} {inflect(_UNITS[word], many=bool(count)) if word in _UNITS else word}"
    return said.strip()


def without_number(written: str, *, many: bool) -> str | None:
    """The units that cannot be mistaken for words when no number comes first: "per kg"."""
    return name(written, many=many) if _ALONE & {written, written.partition("/")[0]} else None


def inflect(names: str, *, many: bool) -> str:
    one, _, several = names.partition("|")
    return (several or one + "s") if many else one
