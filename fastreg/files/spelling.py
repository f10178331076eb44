"""What numbers, dates and units look like. Python's `re` and Arrow's RE2 both read these, ignoring case."""

MISSING_WORDS = (
    *("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "NAN", "nan", "-nan", "NaT"),
    *("null", "NULL", "Null", "\\N"),
)

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_BETWEEN = r"(?:st|nd|rd|th)?[-/., 년월年月]+"
_CLOCK = (
    r"(?P<hour>\d{1,5})(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9})\d*)?)?)?"
    "[ \u202f]*"
    r"(?:(?P<half>[ap])\.?m\.?)? *"
    r"(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>[01]?\d)(?::?(?P<zone_minute>[0-5]\d))?)?)"
)
DATE = (
    rf"^{_WEEKDAY}(?P<first>\d{{4}}|\d\d?|{_MONTH}){_BETWEEN}(?P<middle>\d\d?|{_MONTH}){_BETWEEN}"
    rf"(?P<last>\d{{4}}|\d\d?)[.일日]?(?:(?:t|[ ,_]+){_CLOCK})?$"
)
TIME = rf"^{_CLOCK}$"

_YEAR = r"(?:19|20)\d\d"
# Months, and ISO's spelling without dashes, each with a rewriting that `DATE` reads.
MONTH_SPELLINGS = {
    rf"^({_YEAR})[-/ ](0?[1-9]|1[0-2]|{_MONTH})$": r"\1-\2-1",
    rf"^(0[1-9]|1[0-2])[-/]({_YEAR})$": r"\2-\1-1",
    rf"^({_MONTH})[-/., ]+({_YEAR})$": r"\2-\1-1",
}
RESPELLINGS = MONTH_SPELLINGS | {
    r"^(\d{4})(\d\d)(\d\d)[t _](\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"^(\d{4})(\d\d)(\d\d)[t _](\d\d):?(\d\d)": r"\1-\2-\3 \4:\5",
}
# 202501 to 20250131235959, which could as well be numbers.
DIGIT_DATE = (
    rf"^{_YEAR}(?:0[1-9]|1[0-2])(?:(?:0[1-9]|[12]\d|3[01])(?:(?:[01]\d|2[0-4])(?:[0-5]\d){{0,2}})?)?(?:\.0)?$"
)
# 10.03.04 is a time only beside a value that no order of day and month explains, such as 10.00.00.
DOTTED_TIME = r"^(?:[01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d$"
NO_DOTTED_DATE = r"\.(?:00|3[2-9]|[45]\d)\.|^(?:1[3-9]|2\d)\.(?:1[3-9]|[23]\d)\.|\.(?:15|20|30)\.00$"

# The loose patterns also take spellings that cannot be read, so that a column of those is refused
# instead of becoming a factor.
LOOSE_DATE = "|".join(
    (
        r"^\d{4}[-/.년年] ?\d\d?[-/.월月] ?\d\d?(?:$|[^\d])",
        r"^\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?(?:$|[ ,t_])",
        r"^\d\d?\. ?\d\d?\. ?\d{4}(?:$|[ ,t_])",
        r"^\d\d?\.(?:0?[1-9]|1[0-2])\.\d\d(?:$|[ ,t_])",  # but not a time such as 18.00.00
        rf"^{_WEEKDAY}\d\d?(?:{_BETWEEN})?(?:{_MONTH})[-/., ]*\d\d",
        rf"^{_WEEKDAY}(?:\d{{4}}[-/ ])?(?:{_MONTH})[-/., ]+\d\d?{_BETWEEN}\d\d",
        rf"^\d{{4}}[-/ ](?:{_MONTH})[-/ ]\d",
        r"^\d{8}[t _]\d\d:?\d\d",
        *MONTH_SPELLINGS,
    )
)
_HALF = "[ \u202f]*[ap]\\.?m\\.?"
LOOSE_TIME = rf"^\d+:\d\d(?::\d\d(?:[.,]\d+)?)?(?:{_HALF})? ?(?:z|utc|gmt)?$|^\d\d?{_HALF}$"
GROUP_MARKS = {",": ",", ".": r"\.", " ": "[ \xa0\u202f]", "'": "['’]"}
_GROUPED = rf"\d{{1,3}}(?:(?:{'|'.join(GROUP_MARKS.values())})\d{{3}})+(?:[.,]\d*)?"
_PLAIN = r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
LOOSE_NUMBER = (
    rf"^[<>(]?[-+−]?[$€£¥₩]? ?(?:{_PLAIN}|{_GROUPED}|inf|infinity) ?[%€)]?$"
    r"|^[-+]?\d+[.,]\d+ ?[a-z°µ][a-z°µ/²³]{0,5}$"
)

# Case matters here: weather files write M and T in place of a reading.
_BASE_UNIT = (
    r"(?:[kcmdhnuµμMG]?(?:m|g|s|l|L|Pa|V|W|Wh|Hz|J|bar|mol|[Oo]hms?)|[mµu]?A|[°º]? ?[CFK]|[°º%‰]"
    r"|pp[mbt]v?|[Dd]eg(?:rees?)?[ _]?[CFKT]?|h|hr|min|sec|mb|dBA?|psi|rpm|lux|mph|ft|lbs?|NTU|RH"
    r"|[Vv]olts?|[Cc]elsius|[Pp]ercent|(?:meter|metre|second|minute|hour|day|count|unit)s?|USD|EUR|UTC"
    r"|yr|mo|dy|mn|nmi|mi|kts?|TS|RN|Smp|Avg|Min|Max|Tot|Std|WVc)(?:\^?-?[123]|[²³])?"
)
_COMPOUND_UNIT = rf"%?{_BASE_UNIT}(?:[ /*·.]{_BASE_UNIT}){{0,2}}"
UNIT = rf"\[.*\]|\(.*\)|{_COMPOUND_UNIT}|[#1]/\w+|Vx10\S+|\d+[sdn]|(?i:yyyy.*|hh:mm.*)"

BOOLEAN = "(?i)^(?:true|false)$"
