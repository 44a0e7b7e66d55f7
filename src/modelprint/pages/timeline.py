"""One self-contained page for a history of checks."""

from collections.abc import Sequence

from modelprint.core.periods import series_of
from modelprint.pages.charts import Scale
from modelprint.pages.page import environment
from modelprint.store.history import Entry

LATEST = 20  # checks that are listed for each target


def render(entries: Sequence[Entry]) -> str:
    times = [entry.started.timestamp() for entry in entries] or [0]
    scale = Scale(min(times), max(times)) if max(times) > min(times) else Scale(times[0] - 1, times[0] + 1)
    template = environment().get_template("timeline.html")
    return template.render(all_series=series_of(entries), entries=entries, scale=scale, latest=LATEST)
