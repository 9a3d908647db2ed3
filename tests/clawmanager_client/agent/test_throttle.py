"""A skill that keeps changing is reported ever more rarely, and read as little as can be."""

from itertools import pairwise

from clawmanager_client.agent._skills.throttle import ReportThrottle


def reports_of(folder, changes, until):
    now, reports = 0, []
    throttle = ReportThrottle(lambda: now)
    for now in range(until):
        if throttle.paths_to_read({f"{folder}/log"} if now in changes else set()):
            throttle.note_change(str(folder))
            reports.append(now)
    return reports


def test_the_intervals_grow_to_a_quarter_of_an_hour(tmp_path):
    reports = reports_of(tmp_path, range(4000), 4000)
    gaps = [later - earlier for earlier, later in pairwise(reports)]
    assert gaps[:12] == [1, 1, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900]


def test_the_last_change_is_reported_and_a_quiet_skill_is_prompt_again(tmp_path):
    assert reports_of(tmp_path, [*range(20), 200, 201], 300) == [0, 1, 2, 6, 14, 30, 200, 201]
    assert reports_of(tmp_path, [*range(1100), 1400], 1500)[-2:] == [1159, 1400]
