import os
import stat
import threading

import pytest

from pessopt import InputError, files
from pessopt.cli import run
from pessopt.files import check_outputs, replacing, write_text

LOG = ["--corruption=0", "--sparsity=1"]
TABLE = ["--target=y", "--sparsity=1"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "words",
    [
        ["learn", "in.csv", *LOG, "--out=in.csv"],
        ["learn", "in.csv", *LOG, "--report=./in.csv"],
        ["learn", "other.csv", *LOG, "--start=in.csv", "--out=in.csv"],
        ["learn", "in.csv", *LOG, "--out=symbolic.json"],
        ["learn", "in.csv", *LOG, "--out=hard.json"],
        ["learn", "in.csv", *LOG, "--out=new", "--report=new"],
        ["act", "other.csv", "in.csv", "--out=in.csv"],
        ["act", "in.csv", "other.csv", "--out=in.csv"],
        ["average", "in.csv", "--out=in.csv"],
        ["compare", "regress", "in.csv", *TABLE, "--out=in.csv"],
        ["compare", "critic", "other.csv", *LOG, "--start=in.csv", "--out=in.csv"],
        ["export", "regress", "in.csv", *TABLE, "--out=symbolic.lp"],
        ["export", "critic", "other.csv", *LOG, "--policy=model.lp.json", "--out=model.lp"],
    ],
    ids=" ".join,
)
def test_no_command_overwrites_an_input_or_another_output(words, tmp_path, capsys):
    for name in ("in.csv", "other.csv", "model.lp.json"):
        (tmp_path / name).write_text("not even a table, so this is found before any work")
    os.symlink("in.csv", "symbolic.json")
    os.symlink("in.csv", "symbolic.lp")
    os.link("in.csv", "hard.json")
    before = {path: path.read_text() for path in tmp_path.iterdir()}
    assert run(words) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert {path: path.read_text() for path in tmp_path.iterdir()} == before


def test_a_file_of_an_input_folder_is_an_input(tmp_path):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset" / "metadata.json").write_text("{}")
    check_outputs({"out": "dataset/policy.json"}, ["dataset"])
    with pytest.raises(InputError, match="would overwrite"):
        check_outputs({"out": "dataset/metadata.json"}, ["dataset"])


def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append((tmp_path / "pipe").read_text()))
    reader.start()
    check_outputs({"out": "pipe", "report": "pipe"})
    write_text("pipe", "policy")
    reader.join()
    assert received == ["policy"]
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)


def test_a_private_file_stays_private_behind_its_link(tmp_path):
    (tmp_path / "private").write_text("old")
    os.chmod("private", 0o600)
    os.symlink("private", "link")
    write_text("link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "private").read_text() == "new"
    assert stat.S_IMODE(os.stat("private").st_mode) == 0o600


def test_a_failed_write_loses_nothing(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(InputError, match="No space"), replacing("out") as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_unwritable_folder_is_found_before_any_work(monkeypatch, capsys):
    def refuse(**_):  # permissions do not bind the superuser, who may be running the tests
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(files.tempfile, "TemporaryDirectory", refuse)
    assert run(["learn", "missing.csv", *LOG, "--out=policy.json"]) == 2
    assert "cannot write policy.json: Permission denied" in capsys.readouterr().err
