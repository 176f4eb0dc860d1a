"""A stored result that is cut off or altered is refused, and nothing in it is ever run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import STORED, analyse, cohort

import genewinnow as gw

KINDS = sorted(path.name for path in (STORED / "1").iterdir())


def rewrite(folder, change):
    """Alter the model's parts, and drop the digest that would give it away."""
    with np.load(folder / "model.npz") as stored:
        parts = dict(stored)
    parts["outline"] = json.loads(parts["outline"].tobytes())
    change(parts)
    parts["outline"] = np.frombuffer(json.dumps(parts["outline"]).encode(), np.uint8)
    np.savez(folder / "model.npz", **parts)
    run = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(run | {"model_sha256": None}))


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_off_or_corrupted_model_is_refused(kind, tmp_path):
    model = shutil.copytree(STORED / "1" / kind, tmp_path / kind) / "model.npz"
    whole = model.read_bytes()
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for at in (whole.index(b"'shape': (") + 10, whole.index(b"{'descr'"), whole.rindex(b"NUMPY") + 127)
    ]
    method = whole.index(b"PK\x01\x02") + 10  # of compression, in the table of contents
    for content in (
        whole[:-1],
        whole[: len(whole) // 2],
        *flipped,
        whole[:method] + b"c" + whole[method + 1 :],
    ):
        model.write_bytes(content)
        with pytest.raises(gw.InputError, match="damaged"):
            gw.load(model.parent)


def test_the_model_of_another_run_is_refused(clean, tmp_path):
    clean.save(tmp_path / "out", report=False)
    shutil.copy(STORED / "1" / "de" / "model.npz", tmp_path / "out")
    with pytest.raises(gw.InputError, match=r"not the file that run\.json records"):
        gw.load(tmp_path / "out")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("kind", KINDS)
def test_neither_a_pickle_nor_a_class_name_is_followed(kind, tmp_path):
    for number, change in enumerate(
        [
            lambda parts: parts.update(array0=np.array([Trap(tmp_path / "ran")])),
            lambda parts: parts["outline"].update(__class__="pathlib.Path"),
        ]
    ):
        rewrite(shutil.copytree(STORED / "1" / kind, tmp_path / str(number)), change)
        with pytest.raises(gw.InputError, match="damaged"):
            gw.load(tmp_path / str(number))
    assert not (tmp_path / "ran").exists()


def test_stored_formulas_contrasts_and_templates_stay_text(command, tmp_path):
    code = "open('ran', 'w')"
    analyse(cohort(), formula="~ condition + sex").save("out", report=False)
    rewrite(
        Path("out"), lambda parts: parts["outline"]["question"].update(formula=f"~ condition + I({code})")
    )
    rewrite(Path("out"), lambda parts: parts["outline"]["census"].update(notes=["{{ 1234 * 2 }}"]))
    assert command("retest", "out", "--contrast", "sex", "-o", "again").status == 0
    assert "{{ 1234 * 2 }}" in Path("again/report.html").read_text()
    rewrite(Path("out"), lambda parts: parts["outline"]["question"].update(contrasts=[code]))
    assert "is not a column" in command("retest", "out", "-o", "third").err
    assert not (tmp_path / "ran").exists()
