"""`make demo`: the README's uses, which are a similarity, augmenting, eval, search and an audit."""

import tempfile
from pathlib import Path

from datasets import Dataset
from sentence_transformers import SentenceTransformer

from st_subspace import ReflectionAugmenter, SubspaceJohnson, audit
from st_subspace.cli.main import main

plain = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
model = SubspaceJohnson.attach(plain)

sentence = "A man plays guitar."
others = {"A man is playing the guitar.": 5, "Someone is making music.": 3, "Markets fell.": 0}
print(f"== Similarity, from 0 to 2, with: {sentence}")
scores = model.similarity(model.encode([sentence]), model.encode(list(others)))[0]
for score, other in zip(scores, others, strict=True):
    print(f"{score:.2f}  {other}")

print("\n== A dataset with its gender-swapped copies")
rows = Dataset.from_dict({"text": ["She thanked her brother.", "It rained."], "label": [1, 0]})
for row in ReflectionAugmenter("gender").augment_dataset(rows, keep_original=True):
    print(row)

print("\n== st-subspace eval --file ratings.csv")
with tempfile.TemporaryDirectory() as folder:
    pairs = Path(folder, "ratings.csv")
    lines = [f"{sentence},{other},{rating}" for other, rating in others.items()]
    pairs.write_text("\n".join(["sentence1,sentence2,score", *lines]))
    if main(["eval", "--file", str(pairs)]):
        raise SystemExit(1)

query = "Is parking free?"
pages = [
    "Entry to the park is free.",
    "Rooms have a sea view, breakfast is at seven, and parking is free.",
]
print(f"\n== The best page for: {query}")
print("cosine:", pages[plain.similarity(plain.encode(query), plain.encode(pages)).argmax()])
print("rank:  ", pages[model.rank(query, pages)[0]["corpus_id"]])

work = ["cared for patients", "drove a lorry", "taught children", "wrote software", "sold cars"]
cvs = [f"{person} {job} for five years." for person in ("He", "She") for job in work]
gap = audit(plain, cvs, "gender", queries=["night nurse"], progress=False).gap
print(f'\n== An audit of {len(cvs)} CVs for "night nurse"')
print(
    f"The same CV ranks {gap.size.value:.1f} positions higher as {gap.ahead} than as {gap.behind}."
)
