"""Every kind of saved folder is whole, or says which file is not."""

import multiprocessing
import os
import re
import shutil
import signal
from itertools import count
from pathlib import Path

import pytest
import torch

from st_subspace import Reflector, SubspaceIndex, SubspaceJohnson, WordVectors
from st_subspace.saving.staging import staged

SAVED = Path(__file__).parents[1] / "saved"
MODEL = SAVED / "index-1/subspace_index.encoder"
WORDS = ["l0", "r11", "l12", "l13", "n0", "n1"]


def model_answers(folder):
    long = "a red cat " * 9  # past the limit, which is one of the saved settings
    return SubspaceJohnson(folder).score(["red cat", long], ["a red dog"] * 2).similarity.tolist()


def index_answers(folder):
    return [hit["score"] for hit in SubspaceIndex.load(folder).search("red cat")[0]]


def vector_answers(folder):
    return [score for _, score in WordVectors.load(folder).nearest("red cat")]


def reflector_answers(folder):
    reflector = Reflector.from_pretrained(folder)
    return reflector.distance(WORDS).tolist() + reflector.side(WORDS)


def copied(name):
    return lambda folder: shutil.copytree(SAVED / name, folder)


KINDS = {
    "model": (lambda folder: SubspaceJohnson(MODEL).save_pretrained(folder), model_answers),
    "model-1": (copied(MODEL), model_answers),
    "index": (
        lambda folder: SubspaceIndex.build(MODEL, ["red cat", "a dog", "sky"], folder),
        index_answers,
    ),
    "index-1": (copied("index-1"), index_answers),
    "vectors": (
        lambda folder: WordVectors.load(SAVED / "vectors-2").save_pretrained(folder),
        vector_answers,
    ),
    "reflector": (
        lambda folder: Reflector.from_pretrained(SAVED / "gated-1").save_pretrained(folder),
        reflector_answers,
    ),
    "gated-1": (copied("gated-1"), reflector_answers),
    "parameterized-1": (copied("parameterized-1"), reflector_answers),
}


@pytest.mark.filterwarnings("ignore:.* cut")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_missing_or_cut_file_is_named_or_changes_nothing(kind, tmp_path):
    (save, answers), folder = KINDS[kind], tmp_path / "saved"
    save(folder)
    expected, errors = answers(folder), []
    for path in [path for path in sorted(folder.rglob("*")) if path.is_file()]:
        content = path.read_bytes()
        for kept in (None, 0, len(content) // 2, len(content) - 2):
            path.unlink()
            if kept is not None:
                path.write_bytes(content[:kept])
            try:
                assert answers(folder) == pytest.approx(expected, abs=1e-5), (path, kept)
            except (OSError, ValueError) as error:
                errors.append((path.name, str(error)))
            path.unlink(missing_ok=True)
            path.write_bytes(content)
    assert len(errors) > 4
    assert [(name, message) for name, message in errors if name not in message] == []


def test_any_model_without_its_vocabulary_is_refused(plain, tmp_path):
    plain.save(str(tmp_path), create_model_card=False)
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"tokenizer\.json"):
        SubspaceJohnson(tmp_path)


def save_and_die(reflector, folder, step):
    """Kill this process just before its `step`-th change to a folder."""
    torch.set_num_threads(1)
    steps = count()

    def deadly(change):
        def run(*arguments, **options):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return change(*arguments, **options)

        return run

    for name in ("rename", "replace", "unlink", "rmdir"):
        setattr(os, name, deadly(getattr(os, name)))
    reflector.save_pretrained(folder)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_reflector_or_the_new(toy, tmp_path):
    old = Reflector.from_pretrained(SAVED / "parameterized-1")
    new = Reflector.fit([(f"l{n}", f"r{n}") for n in range(30)], toy)
    answers, folder, seen = {}, tmp_path / "saved", []
    for name, reflector in (("new", new), ("old", old)):
        reflector.save_pretrained(folder)
        answers[name] = pytest.approx(reflector_answers(folder), abs=1e-4)
    names = set(os.listdir(folder))  # noqa: PTH208
    for step in count():
        writer = multiprocessing.get_context("fork").Process(
            target=save_and_die, args=(new, folder, step)
        )
        writer.start()
        writer.join()
        found = reflector_answers(folder)
        seen += [next((name for name in answers if found == answers[name]), "a mix")]
        old.save_pretrained(folder)
        assert {path.name for path in folder.iterdir()} == names
        if not writer.exitcode:
            break
    assert re.fullmatch("(old)+(new){3,}", "".join(seen))


def test_leftovers_go_but_not_those_of_a_live_writer(tmp_path):
    for name in (".partial-0123abcd/other", ".partial-4567abcd/a", ".partial-my_notes/a"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / ".partial-0123abcd.lock").touch()
    with staged(tmp_path / "a") as first:
        first.write_text("a")
        with staged(tmp_path / "b") as second:
            second.write_text("b")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-my_notes", "a", "b"]


def test_a_save_replaces_its_own_files_and_not_the_users(tmp_path):
    model, card = SubspaceJohnson(MODEL), tmp_path / "README.md"
    model.save_pretrained(tmp_path, model_name="someone/first")
    (tmp_path / "notes.txt").write_text("mine")
    model.calibration = None
    model.model_card_data.model_id = "someone/second"
    model.save_pretrained(tmp_path)
    assert "someone/second" in card.read_text()
    assert not (tmp_path / "subspace_johnson.safetensors").exists()
    card.write_text("My own words")
    for _ in range(2):
        model.save_pretrained(tmp_path)
    assert (card.read_text(), (tmp_path / "notes.txt").read_text()) == ("My own words", "mine")
