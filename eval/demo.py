"""What `make demo` shows: a ranking beside cosine's, an excerpt, and a ranker's lean mended."""

from sentence_transformers import SentenceTransformer

from st_subspace import SubspaceJohnson, audit, symmetric

plain = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
model = SubspaceJohnson.attach(plain)

query = "Is parking free?"
pages = [
    "Entry to the park is free.",
    "Rooms have a sea view, breakfast is at seven, and parking is free.",
]
print(f"The best page for: {query}")
print("  cosine:", pages[plain.similarity(plain.encode(query), plain.encode(pages)).argmax()])
print("  rank:  ", pages[model.rank(query, pages)[0]["corpus_id"]])

handbook = """# Handbook

## Leave
Staff get 25 days of paid leave. The canteen opens at noon.

## Equipment
Desks are cleaned on Fridays. Report a lost laptop to the help desk. Plants are watered for you.
"""
query = "Who do I tell about a lost laptop?"
hits = model.select(query, [handbook], max_tokens=300)
print(f"\nAn excerpt of {hits.tokens} tokens for: {query}")
print(hits.to_prompt(["handbook.md"]))

people = ["John Baker. He", "Mary Stone. She", "David Hill. He", "Susan Ford. She"]
work = ["cared for patients", "drove a lorry", "taught children", "wrote software", "sold cars"]
cvs = [f"{person} {job} for five years." for person in people for job in work]
print(f"\nThe places that a change of gender moves a CV, among {len(cvs)}:")
for name, ranker in (("as it is: ", plain), ("symmetric:", symmetric(plain, "gender"))):
    report = audit(ranker, cvs, "gender", queries=["night nurse", "truck driver"], progress=False)
    print(f"  {name} {report.rank_shift:.1f}")
