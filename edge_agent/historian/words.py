"""The words that historians, HMIs and spreadsheets use, and what a single cell looks like."""

import re
import unicodedata
from functools import lru_cache

from edge_agent.durations import DAY_NS, HOUR_NS, MILLISECOND_NS, MINUTE_NS, SECOND_NS


def _words(text: str) -> list[str]:
    return text.split()


_TIME_WORDS = (
    "time|timestamp|timestring|datetime|date|ts|stamp|epoch|unix|utc|elapsed|zeit|uhrzeit|datum|zeitstempel|zeitpunkt"
    "|heure|temps|horodatage|fecha|hora|tiempo|ora|tijd|tid|czas|время|дата|时间|日期|时刻|日時|時刻"
)
_TIME_QUALIFIERS = (
    "local|source|server|sample|sampled|sampling|taken|collected|event|log|record|and|of|day|in|gmt|iso|excel|serial"
    "|posix|e3|t"
)
TIME_UNITS_NS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), SECOND_NS),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), MILLISECOND_NS),
    **dict.fromkeys(("us", "μs", "micros"), 10**3),
    "ns": 1,
    **dict.fromkeys(("min", "mins", "minute", "minutes"), MINUTE_NS),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR_NS),
    **dict.fromkeys(("d", "days"), DAY_NS),
}
_ANY_QUALIFIER = f"(?:{_TIME_WORDS}|{_TIME_QUALIFIERS}|{'|'.join(TIME_UNITS_NS)})"
_TIME_NAME = re.compile(f"{_ANY_QUALIFIER}{{0,2}}(?:{_TIME_WORDS}){_ANY_QUALIFIER}{{0,3}}")

# Headings of a column that names the tag by itself, of one that says where it is, and of one that says what.
TAG_NAMES = frozenset(
    _words("tag tagindex tagpath name varname variable pointname item itempath nodeid valueid valuename 测点 位号 点名")
)
PLACE_NAMES = frozenset(
    _words(
        "samplepoint samplingpoint location samplelocation site plant area unit line asset equipment machine device"
        " host station stream well tank module element path anlage 设备 取样点"
    )
)
QUANTITY_NAMES = frozenset(
    _words(
        "point signal channel sensor node parameter metric measurement field key topic attribute property analysis"
        " analyte test component determinand messstelle messgrosse 项目 分析项目"
    )
)
# Words in the heading of a column that may differ from row to row of one tag.
REMARK_NAMES = frozenset(
    _words(
        "comment comments remark remarks note notes annotation annotations annotated user username operator analyst"
        " technician method by shift batch lot order marker bemerkung kommentar schicht 备注"
    )
)
_VALUE_NAME = re.compile(
    r"(?:.*(?:trend|tag|var|int|integer|long|float|real|double|bool|boolean|string|text|numeric|num|measured|reported)"
    r"|v)?(?:values?|result)(?:y|int|float|real|double|bool|string|text|numeric|num)?"
    r"|val|reading|wert|messwert|ergebnis|valeur|valor|valore|值|数值|结果"
)
UNIT_NAMES = frozenset(_words("unit units uom engunit engunits eu einheit einheiten unite unidad 单位"))
COUNTER_NAMES = frozenset(
    _words(
        "index idx row rowid rownumber rowno no nr num number n i id record recordno seq sequence sample"
        " sampleno line unnamed0 level0 indexlevel0 lfdnr 序号"
    )
) | {""}
HOUR_NAMES = frozenset(_words("hour hours hr hourending stunde ore klo orario"))
DITTO_MARKS = "\"'〃”"
MILLISECOND_NAMES = frozenset(_words("millitm ms msec millis millisecond milliseconds"))
SUMMARY_WORDS = (
    r"(?i)^(#(?-i: |[A-Za-z][a-z])|//|.*:$|(grand |sub)?totals?\b|(sum|summe|summary|average|avg|mean"
    r"|mittelwert|median|min|max|minimum|maximum"
    r"|count|rows|records|exported|generated|end|std|stdev|stddev|gesamt|moyenne|合计|平均值?)\b)"
)
MONTHS = {
    name: number
    for number, names in enumerate(
        (
            "jan ene gen",
            "feb fev",
            "mar mrz mrt maa",
            "apr avr abr",
            "may mai mei mag",
            "jun juin giu",
            "jul juil lug",
            "aug aou ago",
            "sep set",
            "oct okt ott out",
            "nov",
            "dec dez dic",
        ),
        start=1,
    )
    for name in names.split()
}
CALENDAR_PARTS = (("year", "jahr"), ("month", "monat"), ("day", "tag"), ("hour", "stunde"), ("minute",), ("second",))
SWITCH_STATES = {
    **dict.fromkeys(_words("true on yes running run open opened active wahr ein ja vrai verdadero"), 1.0),
    **dict.fromkeys(_words("false off no stopped stop closed inactive falsch aus nein faux falso"), 0.0),
}

_UNIT = (
    r"(?:[%‰€$£]|°\s?[CFK]?|℃|deg\s?[CF]?|[CFKVAWJNtgmlLsh]|[kMmhG]?Pa[ag]?|m?bar[ag]?|psi[ag]?|atm|mm\s?(?:H2O|WC|WS|Hg)"
    r"|in\s?(?:H2O|WC|Hg)|[kMG](?:Wh?|J|VA|var)|[km][AVgNl]|[cmµμk]m|[NS]?m[23²³]|k?lbs?|ft3?|gal|rpm|RPM|U|Hz|pp[mb]|pH"
    r"|[mµμ]S|tph|gpm|s?cfm|kcal|k?mol|min|hr|d|cP|Nm|(?:wt|vol|mol)\s?%|percent|amps?)"
)
UNIT_PATTERN = rf"(?:{_UNIT}|1)(?:/{_UNIT})+|{_UNIT}"

_IS_UNIT = re.compile(rf"[(\[]?(?:{UNIT_PATTERN}|-)[)\]]?|\[.*\]")
_IS_NUMBER = re.compile(
    r"['(]?[-+−]?[$€£¥]?(?:\d{1,3}(?:[.,' ’\xa0\u202f]\d{2,3})+(?:[.,]\d*)?|\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
    rf"[-)']?\s?(?:{UNIT_PATTERN})?"
)
_IS_TIME = re.compile(
    r"'?(?:[^\W\d_]{2,10}\.?,? )?"
    r"(?:\d{1,4}([-/.]) ?\d{1,2}\1 ?\d{1,4}|\d{4}年\d\d?月\d\d?日"
    r"|\d{1,2}(?:st|nd|rd|th|\.)?[-/ ]?(?P<middle>[^\W\d_]{3,9})[-/ .,]*(?:\d\d){1,2}"
    r"|(?P<first>[^\W\d_]{3,9})[-/ .]+\d\d?(?:st|nd|rd|th)?[-/ ,]+\d{2,4}"
    r"|\d{4}[-/ ](?P<second>[^\W\d_]{3,9})[-/ ]\d\d?|\d{8}(?=[T _]\d)|\d+:\d\d)"
    r"(?:,? [-\w:.,+ ()/\u202f]*|[T_:.\u202f][-\w:.,+ ()/\u202f]*|[AP]M|Z)?'?"
)


def key(name: str) -> str:
    """A name without its case, accents, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name).lower())


def split_words(name: str) -> list[str]:
    """`OPCQuality_2` is opc, quality and 2."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", plain)
    return re.findall(r"\d+|[^\W\d_]+", spaced.lower())


def is_value_name(name: str) -> bool:
    """Headings that say that a column holds the values, and not whose they are."""
    return len(name) < 60 and bool(_VALUE_NAME.fullmatch(key(re.sub(r"\s[(\[].*[)\]]$", "", name))))


def names_no_tag(name: str) -> bool:
    """Headings that the export of any one tag might have."""
    return is_value_name(name) or key(name) in ("pv", "avg", "average", "mean", "measurement", "mittelwert", "istwert")


def without_value_word(name: str) -> str:
    return re.sub(r"(?i)[-_ .:/](?:value ?y?|val|pv|wert)$", "", name)


@lru_cache(2**14)
def is_time_name(name: str) -> bool:
    """Names that mean the time of the row, such as `Time (s)`, and not a tag such as `residence_time`."""
    return len(name) < 60 and bool(_TIME_NAME.fullmatch(key(name)))


@lru_cache(2**14)  # The first rows of a file are asked about several times.
def is_number(cell: str) -> bool:
    return len(cell) < 400 and bool(_IS_NUMBER.fullmatch(cell)) and not is_time(cell)


@lru_cache(2**14)
def is_time(cell: str) -> bool:
    match = _IS_TIME.fullmatch(cell) if len(cell) < 80 else None
    if not match:
        return False
    # Without this, tags such as 10FIC1001 and MILL-1-20 would pass for dates.
    month = key(match["middle"] or match["first"] or match["second"] or "jan")
    return month[:3] in MONTHS or month[:4] in MONTHS


def is_unit(cell: str) -> bool:
    return bool(_IS_UNIT.fullmatch(cell))
