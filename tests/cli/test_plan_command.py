import pytest
from plot.cases import case

import genewinnow as gw


def test_the_command_prints_the_plan(command, tmp_path):
    result = case("paired")
    result.save(tmp_path / "out", report=False)
    printed = command("plan", "out", "--donors", "12", "--cells", "50").out
    [calls] = result.plan(12, 50)["expected_calls"]
    assert f"12 donors in each arm, 50 cells a sample: about {calls:.0f} (" in printed
    assert "20 donors in each arm" in command("plan", "out").out


def test_the_summary_of_no_calls_says_what_could_have_been_found():
    assert "would have needed a log2 fold change" in repr(case("no calls"))
    assert "would have needed" not in repr(case("paired"))
    with pytest.raises(gw.InputError, match="published"):
        gw.plot.plan(case("published"))
