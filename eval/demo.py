"""What `make demo` shows: two searches beside cosine on the same encoder, and two rewrites."""

from sentence_transformers import SentenceTransformer, util

from st_subspace import ReflectionAugmenter, SubspaceJohnson

plain = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
model = SubspaceJohnson.attach(plain)


def compare(method: str, query: str, documents: list[str], top_k: int) -> None:
    (by_cosine,) = util.semantic_search(plain.encode(query), plain.encode(documents), top_k=top_k)
    found = {"cosine": by_cosine, method: getattr(model, method)(query, documents, top_k=top_k)}
    print(query)
    for name, hits in found.items():
        for hit in hits:
            print(f"  {name}: {documents[hit['corpus_id']]}")
    print()


hotel = [
    "Entry to the park is free.",
    "Rooms have a sea view, breakfast is at seven, and parking is free.",
]
compare("rank", "Is parking free?", hotel, top_k=1)

sydney = [
    "The Sydney Harbour Bridge opened in 1932.",
    "In 1932, crowds came to see the Sydney Harbour Bridge open.",
    "Jørn Utzon designed the opera house.",
]
question = "When did the Sydney Harbour Bridge open, and who designed the opera house?"
compare("select", question, sydney, top_k=2)

for attribute, text in [("gender", "The actress gave him her book."), ("number", "A dog runs.")]:
    print(f"{text}\n  {attribute}: {ReflectionAugmenter(attribute).augment(text)}")
