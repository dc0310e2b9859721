"""Distance to the mirror, the mirrors under PCA, and accuracy against stability."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA
from torch.nn.functional import normalize

from st_subspace import WordVectors
from st_subspace.benchmark.methods import transfer


def known(study, name):
    data = study.data[name]
    moving = [word for word, _ in data.examples["test"]]
    return [[w for w in words if w in study.vectors] for words in (moving, data.invariant["test"])]


def distances(study):
    figure, axes = plt.subplots(1, 4, figsize=(11, 2.7), layout="constrained")
    for name, axis in zip(study.data, axes, strict=True):
        reflector = study.fit(name, "parameterized").__self__
        distances = [reflector.distance(words).abs().numpy() for words in known(study, name)]
        bins = np.linspace(0, max(map(max, distances)), 25)
        for values, label in zip(distances, ("with the attribute", "invariant"), strict=True):
            axis.hist(values, bins, density=True, alpha=0.6, label=label)
        axis.set(title=name, xlabel="distance to the mirror", yticks=[])
    axes[0].legend()
    return figure


def mirrors(study, joint):
    figure, axis = plt.subplots(figsize=(6, 4), layout="constrained")
    normals = {n: normalize(r.mirrors(known(study, n)[0][:100]).normal) for n, r in joint.items()}
    projection = PCA(2).fit(np.vstack(list(normals.values())))
    for name, rows in normals.items():
        axis.scatter(*projection.transform(rows).T, s=12, alpha=0.7, label=name)
    axis.set(
        title="Normals of test words' mirrors, trained jointly",
        xlabel="first component",
        ylabel="second component",
    )
    axis.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def trade_off(study):
    figure, axis = plt.subplots(figsize=(6, 4), layout="constrained")
    vectors = WordVectors.from_model()
    for name, data in study.data.items():
        split = "test_unseen" if name == "antonym" else "test"
        reflector, points = transfer.fit(vectors, data, "gated", split, study.training).__self__, []
        for reflector.stability in (0.9, 0.97, 0.99, 0.995, 0.999):
            figures = transfer.evaluate(vectors, data, reflector.transfer, split)
            points.append((100 * figures["stability"], 100 * figures["accuracy"]))
        axis.plot(*zip(*points, strict=True), "o-", label=name + ", unseen" * (name == "antonym"))
    axis.set(
        title="The default, as `stability` goes from 0.9 to 0.999",
        xlabel="test stability, %",
        ylabel="test accuracy, %",
        ylim=(0, 103),
    )
    axis.legend(loc="center left")
    return figure


def draw(study, joint, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in (
        ("distance", distances(study)),
        ("mirrors", mirrors(study, joint)),
        ("trade-off", trade_off(study)),
    ):
        figure.savefig(folder / f"{name}.png", dpi=80)
