import itertools
import json
import pickle
import random

import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from st_subspace import ReflectionAugmenter, audit, symmetric
from st_subspace.augment.learned.alignment import aligned
from st_subspace.augment.text.tokens import Tokens
from tests.samples import MINILM

PEOPLE = [
    ("le chanteur", "la chanteuse"),
    ("le danseur", "la danseuse"),
    ("le vendeur", "la vendeuse"),
    ("le serveur", "la serveuse"),
    ("le voyageur", "la voyageuse"),
    ("le roi", "la reine"),
    ("le garçon", "la fille"),
    ("l'homme", "la femme"),
]
STATES = [
    (f"est {word}", f"est {word}e") for word in ("content", "grand", "prêt", "parti", "arrivé")
]
PLACES = ["dans la maison", "devant le musée", "sur la route", "dans le jardin"]
PAIRS = [
    tuple(f"{person[side]} {state[side]} {place}.".capitalize() for side in (0, 1))
    for person, state, place in random.Random(0).sample(
        list(itertools.product(PEOPLE, STATES, PLACES)), 80
    )
]
KING, QUEEN = "Le roi est content sur la table.", "La reine est contente sur la table."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("french")
    learned = ReflectionAugmenter.from_examples(PAIRS, MINILM)
    assert learned.augment(KING) == QUEEN
    learned.save_pretrained(folder)
    return folder


def replacements(first, second):
    sides = aligned(Tokens(first), Tokens(second))
    return sides and [(old, new) for old, new, _ in sides[0].replacements.values()]


def test_words_are_lined_up():
    assert replacements(
        "Habló con el hijo del rey ayer.", "Habló con el hijo de la reina ayer."
    ) == [
        ("del", "de la"),
        ("rey", "reina"),
    ]
    assert replacements("Er ist müde.", "Es regnet seit Tagen.") is None


def test_it_flips_both_ways_by_context_and_reports(folder):
    french = ReflectionAugmenter(folder)
    assert french.augment([KING, QUEEN, "", "?"]) == [QUEEN, KING, "", "?"]
    assert (
        french.augment("Le nageur est parti dans la maison.")
        == "La nageuse est partie dans la maison."
    )
    assert french.augment("L’homme est grand.") == "La femme est grande."
    assert french.augment("La femme est grande.") == "L'homme est grand."
    assert french.augment(KING.upper()) == QUEEN.upper()
    report = french.report()
    assert (report.pairs, report.held_out, report.language) == (80, 12, "fr")
    assert min(report.precision, report.recall) > 0.9
    assert {path.suffix for path in folder.iterdir()} == {".json", ".safetensors"}


def test_the_usual_options_apply(folder):
    def flipped(text, **options):
        return ReflectionAugmenter(folder, **options).augment(text)

    assert flipped([KING, QUEEN], direction="forward") == [QUEEN, QUEEN]
    assert flipped(KING, protected_words=["roi"]).startswith("Le roi ")
    assert ReflectionAugmenter(folder).variants(KING, 5) == [QUEEN]
    assert flipped("Le roi est content de « what you want to be with me ».").startswith("La reine")
    assert flipped("Le roi est pre\u0302t.") == "La reine est prête."
    assert flipped("Le roi est dans `le roi`.") == "La reine est dans `le roi`."
    text = "Le nageur est fatigué sur la table."
    edits = ReflectionAugmenter(folder, min_confidence=0).rewrite(text).edits
    middle = (min(edit.confidence for edit in edits) + 1) / 2
    surer = ReflectionAugmenter(folder, min_confidence=middle).rewrite(text).edits
    assert edits != surer == [edit for edit in edits if edit.confidence >= middle] != []
    spanish = "La chanteuse llegó con sus hermanos y también con los niños del pueblo."
    assert flipped(spanish) == spanish != flipped(spanish, language_guard=False)


def test_a_long_text_is_read_in_windows(folder):
    text = " ".join([KING] * 150)
    assert ReflectionAugmenter(folder).augment(text).count("reine") == 150


@given(
    st.lists(
        st.sampled_from([KING, "l'", "la", " ", "\n", "femme", "北京", "\u200b", "\ud800", "<b>"])
    )
)
@pytest.mark.slow
def test_nothing_outside_the_edits_changes(folder, parts):
    text = "".join(parts)
    rewrite, done, rebuilt = ReflectionAugmenter(folder).rewrite(text), 0, ""
    for start, end, old, new, _ in rewrite.edits:
        assert (text[start:end], start >= done) == (old, True)
        rebuilt, done = rebuilt + text[done:start] + new, end
    assert rebuilt + text[done:] == rewrite.text


def test_datasets_audits_and_symmetric_models_take_it(folder, plain, tmp_path):
    french = ReflectionAugmenter(folder)
    unused = pickle.dumps(french)
    rows = Dataset.from_dict({"text": [KING, "Il pleut."], "side": ["m", "none"]})
    flipped = french.augment_dataset(rows, label_map={"side": {"m": "f"}}, edits_column="edits")
    assert (flipped[0]["text"], list(flipped["side"])) == (QUEEN, ["f", "none"])
    assert pickle.dumps(french) == unused
    assert pickle.loads(unused).augment(KING) == QUEEN
    report = audit(lambda texts: [float("reine" in text) for text in texts], [KING, QUEEN], french)
    assert report.flip_rate == 1
    symmetric(plain, french).save_pretrained(tmp_path)
    king, queen = symmetric(tmp_path).encode([KING, QUEEN])
    assert king == pytest.approx(queen, abs=1e-5)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([{"a": a, "b": b} for a, b in PAIRS[:5]] * 9, "too few pairs: 5"),
        (["Le roi.", "La reine."], "two texts"),
        ([(first, f"Phrase {n} sans rapport") for n, (first, _) in enumerate(PAIRS)], "line up"),
        ([("mot " * 2000, "mot")], "Split it"),
    ],
)
def test_useless_pairs_are_refused(pairs, message):
    with pytest.raises(ValueError, match=message):
        ReflectionAugmenter.from_examples(pairs, MINILM)


def test_only_a_learned_attribute_reports_and_a_newer_format_is_refused(folder, tmp_path):
    with pytest.raises(ValueError, match="from_examples"):
        ReflectionAugmenter("gender").report()
    ReflectionAugmenter(folder).save_pretrained(tmp_path)
    manifest = tmp_path / "learned_attribute.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"format_version": 2}))
    with pytest.raises(ValueError, match="Upgrade"):
        ReflectionAugmenter(tmp_path)
    (tmp_path / "reflector.json").write_text("{}")
    with pytest.raises(ValueError, match="two attributes"):
        ReflectionAugmenter(tmp_path)


@pytest.mark.slow
def test_the_commands_fit_apply_and_measure_it(command, tmp_path):
    table, saved = tmp_path / "pairs.tsv", tmp_path / "french"
    table.write_text("\n".join(map("\t".join, [("masculine", "feminine"), *PAIRS])), "utf-8")
    code, out, err = command("fit", table, "--output", saved, "--model", MINILM)
    assert (code, "precision" in out, "recall" in out, "Encoding" in err) == (0, True, True, True)
    assert command("augment", "--attribute", saved, KING)[1] == f"{QUEEN}\n"
    assert "word pairs" in command("fit", table, "--output", saved, "--pin", "a", "b")[2]
    rows = Dataset.from_dict({"text": [KING, QUEEN] * 2})
    flipped = ReflectionAugmenter(saved).augment_dataset(rows, num_proc=2)
    assert list(flipped["text"]) == [QUEEN, KING] * 2

    (tmp_path / "rewrites").mkdir()
    for split, pairs in (("train", PAIRS[:60]), ("test", PAIRS[60:])):
        lines = (json.dumps({"masculine": a, "feminine": b}) for a, b in pairs)
        (tmp_path / f"rewrites/geneval_fr_{split}.jsonl").write_text("\n".join(lines))
    results = tmp_path / "results.json"
    task = "--tasks", "GenEvalFrench", "--data", tmp_path, "--model", MINILM
    assert command("eval", *task, "--output", results)[0] == 0
    scores = {row["method"]: row["accuracy"] for row in json.loads(results.read_text())}
    assert scores["learned"] > 0.9 > scores["word-list"]
