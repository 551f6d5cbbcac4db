"""Looking up a place's public holidays. Only a fit does so, and the model stores the dates."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict

from pgkeras.errors import INVALID_PARAMETER, PgKerasError, excerpt
from pgkeras.tasks.forecast.spec.clock import YEAR
from pgkeras.tasks.forecast.spec.events import Holidays
from pgkeras.tasks.forecast.spec.month_days import EPOCH

_YEARS_BEFORE, _YEARS_AFTER = 20, 20
_HINT = "Write a country's ISO 3166 code, such as 'US', or add its region, as in 'US-CA' or 'DE-BY'."


def looked_up(place: str, latest: int) -> Holidays:
    """Return the holidays of the years around the time `latest`."""
    import holidays  # This import is late, since most fits have no use for it.

    country, region = re.split(r"[-_ ,/]+", place, maxsplit=1) if re.search("[-_ ,/]", place) else (place, None)
    try:
        if not re.fullmatch("[A-Z]{2,3}", country):
            raise NotImplementedError(country)
        national = holidays.country_holidays(country)
    except NotImplementedError:
        raise PgKerasError(INVALID_PARAMETER, f"there are no holidays for '{excerpt(place)}'", hint=_HINT) from None
    regions = {name.upper(): name for name in [*national.subdivisions, *national.subdivisions_aliases]}
    if region is not None and region not in regions:
        detail = f"The regions of {country} are {', '.join(national.subdivisions) or 'all alike'}."
        raise PgKerasError(INVALID_PARAMETER, f"there are no holidays for '{excerpt(place)}'", detail, _HINT)

    year = min(max(EPOCH.year + latest // YEAR, 1000), 9000)
    # Without a language that the country has, the names would follow the server's locale.
    language = "en_US" if "en_US" in national.supported_languages else national.default_language
    with warnings.catch_warnings(action="ignore"):
        years = range(year - _YEARS_BEFORE, year + _YEARS_AFTER + 1)
        found = holidays.country_holidays(country, regions.get(region or ""), years, language=language)
    dates = defaultdict(list)
    for date in sorted(found):
        for name in found.get_list(date):
            # An escape can be stored in a database of any encoding.
            dates[name.encode("ascii", "backslashreplace").decode()].append((date - EPOCH).days)
    return Holidays(place, dict(dates), max(found).year if found else 0)
