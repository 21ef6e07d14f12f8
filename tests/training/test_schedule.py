from dataclasses import replace

import pytest

import nerf_utils as nu
from nerf_utils.runs.schedule import Position, anchored, is_finished, progress_at

HALFWAY = replace(anchored(Position(), nu.Config(steps=20)), step=10, seconds=4.0, progress=0.5)


@pytest.mark.parametrize(
    ("budget", "middle", "end"),
    [
        ({"steps": 20}, (15, 0.0), (20, 0.0)),
        ({"steps": 110}, (60, 0.0), (110, 0.0)),
        ({"seconds": 10}, (11, 7.0), (12, 10.0)),
    ],
)
def test_a_new_budget_goes_on_from_where_the_schedule_stands(budget, middle, end):
    config = nu.Config(**budget)
    anchor = anchored(HALFWAY, config).anchor
    places = [(10, 4.0), middle, end]
    assert [progress_at(anchor, config, *place) for place in places] == [0.5, 0.75, 1]
    finished = [is_finished(Position(*place), config) for place in places]
    assert finished == [False, False, True]


def test_even_the_shortest_time_takes_a_step():
    assert not is_finished(Position(step=0, seconds=9), nu.Config(seconds=1))
