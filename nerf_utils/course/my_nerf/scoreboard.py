"""The table that follows the learner through the lessons: what their NeRF scored after each."""

from contextlib import suppress

from ..display.animations import data_url, picture_tag
from ..display.monitor import Monitor
from ..display.plots import Html, show_table
from .files import IS_YOURS, read_note, write_note

COLUMNS = "Lesson", "Your NeRF", "Scene", "PSNR", "Training", "Memory", "Your answers"


def show_scoreboard(lesson: int, monitor: Monitor) -> None:
    """Enter the model that `monitor` watched as that lesson's row, and show all the rows."""
    view = monitor.views[0]
    row = [
        str(lesson),
        monitor.title,
        f"{monitor.scene.name}, {view.camera.width} px",
        f"{monitor.score():.1f} dB",
        f"{monitor.seconds:.0f} s",
        f"{monitor.memory / 2**20:,.0f} MiB",
        f"{sum(IS_YOURS.values())} of {len(IS_YOURS)}",
    ]
    rows = read_note("scoreboard")
    rows[f"{lesson:02}"] = [*row, data_url([monitor.picture()["rgb"]], height=72)]
    with suppress(OSError):  # in a folder that can't be written, the table has this row alone
        write_note("scoreboard", rows)
    table = [[*rows[key][:-1], Html(picture_tag(rows[key][-1], 72))] for key in sorted(rows)]
    show_table([*COLUMNS, ""], table)
