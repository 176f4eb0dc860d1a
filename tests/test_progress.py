"""A terminal shows one bar, and a log gets a line for each stage."""

import time

from support import analyse, typed_cohort

from genewinnow.running import progress
from genewinnow.running.progress import show_progress, step


def test_a_log_gets_the_stages_and_none_of_their_steps(capsys):
    analyse(typed_cohort(), cell_type="cell_type", method="esvd", quiet=False)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["Reading cells", "Cell type 1 of 2: B", "Cell type 2 of 2: T"]


def test_a_terminal_shows_only_the_newest_step_under_its_stage(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")

    def bars():
        return [
            (task.description, task.completed) for task in progress._display.get().bars.tasks if task.visible
        ]

    with show_progress(), step("Stage"):
        with step("Step", 3), show_progress(), step("Part", 2) as advance:
            advance()
            assert bars() == [("Stage - Part", 1)]
        assert bars() == [("Stage", 0)]


def test_a_log_keeps_the_order_of_cell_types_whose_threads_start_out_of_turn(capsys, monkeypatch):
    start = progress._Display.start

    def late_for_the_first(display, description, total):
        if description.startswith("Cell type 1"):
            time.sleep(0.2)
        return start(display, description, total)

    monkeypatch.setattr(progress._Display, "start", late_for_the_first)
    analyse(typed_cohort(), cell_type="cell_type", method="esvd", quiet=False, threads=2)
    assert capsys.readouterr().err.splitlines()[1:] == ["Cell type 1 of 2: B", "Cell type 2 of 2: T"]
