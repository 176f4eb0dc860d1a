"""The files for other tools, from the command line."""

from support import analyse, cohort


def test_a_saved_result_gives_its_ranks_counts_and_sheet(command, tmp_path):
    result = analyse(cohort())
    result.save(tmp_path / "out", report=False)
    command("retest", "out", "--export-ranks", "--export-counts", "--no-report", "-o", "again")
    [expected] = result.write_rnk(tmp_path / "ranks")
    assert (tmp_path / "again" / expected.name).read_bytes() == expected.read_bytes()
    assert (tmp_path / "again" / "sample_sheet.tsv").exists()
