import sys

import hosts
import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="CPU hosts are supported on Linux"),
]


def test_two_processes_match_one(tmp_path):
    hosts.assert_two_hosts_match_one(tmp_path, "mlp-small")


@pytest.mark.long
def test_when_one_is_killed_the_other_stops_and_the_run_resumes(tmp_path):
    hosts.assert_a_lost_host_stops_the_other_and_the_run_resumes(tmp_path, victim=1)
