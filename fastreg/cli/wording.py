"""The library's messages name options as Python spells them. These name the command line's."""

import re

_OPTION = re.compile(
    r"\b(encoding|delimiter|decimal|thousands|na_values|date_format|dayfirst|header_line|unit_lines|skip_footer"
    r"|skip_ragged|names|filename|sheet|by|on|weights|time_unit|cov_type|maxlags|cluster|columns"
    r"|subset|each|halflife|levels|method)"
    r"=(True|False|\[[^\]]*\]|'[^']*'|\"[^\"]*\"|\d+|\.\.\.)?"
)
_PHRASES = {
    "fit(skip_nonfinite=True)": "show --skip-nonfinite",
    "effects() is for": "--effects is for",
    "latest() is for": "--latest is for",
    "is for kind='prediction'": "is for --interval prediction",
    ".status or .glance()": "--glance",
    "; see fr.Status": "",
    "pass the files to ols": "use the fit command",
    "name its times with on=": "name its times with --on",
    "use cov_type='AR1' or 'HAC'": "use --cov-type AR1 or HAC",
    "fr.rlm withstands": "--robust withstands",
    "see diagnose()": "see --diagnose",
    "see glance()": "see --glance",
    "see coef()": "see --out",
}


def with_flags(text: str) -> str:
    """Whole phrases alone, so that a summary's names and conditions stay as the user wrote them."""
    for phrase, own in _PHRASES.items():
        text = text.replace(phrase, own)
    return text


def of_message(message: str) -> str:
    text = re.sub(r"\b(levels|each)=\{['\"](.*?)['\"]: [^}]*\}", r"--\1 \2=A,B", with_flags(message))
    return _OPTION.sub(_as_flag, text)


def _as_flag(option: re.Match[str]) -> str:
    flag = option[1].replace("_", "-")
    value = option[2] or ""
    if value.startswith("["):
        value = value[1:-1].replace(", ", "," if flag == "names" else f" --{flag} ") or "''"
    return {"True": f"--{flag}", "False": f"--no-{flag}"}.get(value, f"--{flag} {value}".strip())
