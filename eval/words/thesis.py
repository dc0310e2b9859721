"""The thesis's Tables 3.3, 3.5, 3.7 to 3.9, 3.11, 4.3, 4.6 and 4.7, and three pictures.

The vectors are GloVe 6B 50d, and every training is far shorter and smaller than Table 3.2's.
"""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from eval.common import glove, parser, print_table
from eval.words import pictures
from st_subspace import Reflector, WordVectors
from st_subspace.benchmark.data.words import ATTRIBUTES, attribute_data, concept_sets
from st_subspace.benchmark.methods import concepts, transfer
from st_subspace.reflection.networks import METHODS, Training
from st_subspace.words.vocabulary import word_key

TRAINED = (*METHODS, "mlp")
KINDS = {  # model-labelled
    "male": "king man boy father son husband uncle prince actor waiter",
    "female": "queen woman girl mother daughter wife aunt princess actress waitress",
    "colour": "red blue green yellow purple pink brown black white grey",
    "fruit": "apple pear banana grape mango cherry lemon melon plum peach",
}


class Study:
    def __init__(self, folder, training):
        self.data = {name: attribute_data(name, folder) for name in ATTRIBUTES}
        whole = glove()
        needed = {
            word_key(w) for d in self.data.values() for rows in d.examples.values() for w, _ in rows
        }
        needed |= {
            word for d in self.data.values() for stay in d.invariant.values() for word in stay
        }
        words = [w for n, w in enumerate(whole.words) if n < 30_000 or w in needed]
        self.vectors, self.training, self._fitted = WordVectors(words, whole[words]), training, {}

    def fit(self, name, method, share=0.1, seed=0):
        key, training = (name, method, share, seed), replace(self.training, invariant_share=share)
        if key not in self._fitted:
            self._fitted[key] = transfer.fit(
                self.vectors, self.data[name], method, "test", training, seed
            )
        return self._fitted[key]

    def measure(self, name, function, split="test"):
        return transfer.evaluate(self.vectors, self.data[name], function, split)

    def cell(self, name, function):
        return "{:.1f} / {:.1f}".format(
            *(100 * self.measure(name, function)[k] for k in ("accuracy", "stability"))
        )

    def joint(self, method):
        examples = {name: transfer.examples(self.vectors, data) for name, data in self.data.items()}
        training = replace(self.training, invariant_share=0.1)
        if method == "mlp":
            return dict(
                zip(
                    examples,
                    transfer.mlp(self.vectors, list(examples.values()), training, 0),
                    strict=True,
                )
            )
        pairs, validation, stay = (
            {name: attribute_examples[part] for name, attribute_examples in examples.items()}
            for part in range(3)
        )
        options = {"training": training, "validation": validation, "show_progress_bar": False}
        return {
            n: r.transfer
            for n, r in Reflector.fit_joint(
                pairs, self.vectors, stay, method=method, **options
            ).items()
        }

    def sentence(self, function, text):
        return " ".join(function(text.split()))

    def errors(self, name, method):
        """Shares of failures that kept the word, gave another of the right side, or neither."""
        rows = [row for row in self.data[name].examples["test"] if row[0] in self.vectors]
        train_set = transfer.examples(self.vectors, self.data[name])
        every = [row for split in self.data[name].examples.values() for row in split]
        pairs = transfer.oriented(
            train_set.pairs + transfer.usable_pairs(every, self.vectors), self.vectors
        )
        side = {word_key(word): number for pair in pairs for number, word in enumerate(pair)}
        answers = map(word_key, self.fit(name, method)([word for word, _ in rows]))
        cases = [
            0
            if answer == word_key(word)
            else 1
            if side.get(answer) == 1 - side.get(word_key(word), 2)
            else 2
            for answer, (word, targets) in zip(answers, rows, strict=True)
            if answer not in map(word_key, targets)
        ]
        return " / ".join(
            f"{100 * cases.count(case) / max(1, len(cases)):.0f}" for case in range(3)
        )


def table(title, header, rows):
    print(f"### {title}\n")
    print_table(header, rows)


def reflection_tables(study, seeds):
    def row(label, functions):
        return label, *(study.cell(n, functions(n)) if functions(n) else "" for n in ATTRIBUTES)

    joint = {method: study.joint(method) for method in TRAINED}
    rows = [
        row(m, lambda n, m=m: None if "diff" in m and n == "antonym" else study.fit(n, m))
        for m in transfer.METHODS
    ]
    table(
        "Table 3.3: accuracy / stability",
        ["method", *ATTRIBUTES],
        rows + [row(f"{m}, joint", joint[m].get) for m in TRAINED],
    )
    shares = (0, 0.05, 0.1, 0.25, 0.5)
    rows = (
        [n, m, *(study.cell(n, study.fit(n, m, s)) for s in shares)]
        for n in ATTRIBUTES
        for m in TRAINED
    )
    table(
        "Table 3.5: by the share of invariant words",
        ["attribute", "method", *(f"{s:.0%}" for s in shares)],
        rows,
    )
    spread = [
        100
        * np.std(
            [
                study.measure(n, study.fit(n, "parameterized", seed=s), "validation")["accuracy"]
                for s in range(seeds)
            ],
            ddof=1,
        )
        for n in ATTRIBUTES
    ]
    table(
        f"Table 3.7: standard deviation of validation accuracy, {seeds} seeds", ATTRIBUTES, [spread]
    )
    text = "the woman got married when you were a boy"
    rows = (
        (m, study.sentence(study.fit("male-female", m), text))
        for m in ("gated", *TRAINED, "diff+", "diff-")
    )
    table("Table 3.8: gender, word by word", ["method", text], rows)
    text = "his daughter wants to visit the science museum in tokyo"
    rows = (
        (
            n,
            study.sentence(study.fit(n, "parameterized"), text),
            study.sentence(joint["parameterized"][n], text),
        )
        for n in ATTRIBUTES
    )
    table(f'Table 3.9: "{text}", parameterized mirrors', ["attribute", "individual", "joint"], rows)
    rows = ([m, *(study.errors(n, m) for n in ATTRIBUTES)] for m in TRAINED)
    table(
        "Table 3.11: failures that are unchanged / another listed word of the right side / other",
        ["method", *ATTRIBUTES],
        rows,
    )
    return joint["shared"]


def set_tables(folder):
    data = concept_sets("test", folder)
    vectors = glove(data.vocabulary)
    common = glove(
        list(dict.fromkeys([*glove().words[:30_000], *" ".join(KINDS.values()).split()]))
    )
    male, female, colour, fruit = (common.span(words.split()) for words in KINDS.values())
    spaces = {
        "male": male,
        "not male": ~male,
        "male or female": male | female,
        "colour and fruit": colour & fruit,
    }
    table(
        "Table 4.3: nearest words",
        ["set", "words"],
        ((n, ", ".join(dict(common.nearest(s, 3)))) for n, s in spaces.items()),
    )

    def cell(operation, method):
        at_100, at_1000, mrr, median, *_ = concepts.evaluate(
            vectors, data, operation, method
        ).values()
        return f"{100 * at_100:.1f} / {100 * at_1000:.1f} / {mrr:.3f} / {median:.0f}"

    rows = (
        [m, *(cell(operation, m) for operation in ("", "union", "intersection"))]
        for m in concepts.METHODS
    )
    table(
        "Tables 4.6 and 4.7: recall@100 / recall@1000 / MRR / median rank",
        ["method", "sets", "union", "intersection"],
        rows,
    )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--steps", type=int, default=400)
    arguments.add_argument("--hidden", type=int, default=128)
    arguments.add_argument("--seeds", type=int, default=5)
    arguments.add_argument("--pictures", type=Path, default=Path("docs/pictures"))
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", "Skipped")
    study = Study(
        options.data,
        Training(options.steps, hidden=options.hidden, batch_size=256, learning_rate=0.002),
    )
    joint = reflection_tables(study, options.seeds)
    set_tables(options.data)
    pictures.draw(
        study, {name: function.__self__ for name, function in joint.items()}, options.pictures
    )
