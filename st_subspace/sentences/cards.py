"""The model card of a saved folder, with code that loads it as a SubspaceJohnson."""

import re

from sentence_transformers import SentenceTransformer
from sentence_transformers.base.model_card import generate_model_card

from st_subspace.encoding.notices import warn_once

_USAGE = """## Usage

This model compares texts by the spans of their token vectors, from 0 to 2. It needs the
st-subspace package. As a plain `SentenceTransformer` it gives pooled vectors, for cosine.

```python
from st_subspace import SubspaceJohnson

model = SubspaceJohnson({name!r})
tokens = model.encode(["A man plays guitar.", "Someone is making music."])
print(model.similarity(tokens, tokens))
```

"""


def model_card(model: SentenceTransformer, name: str) -> str:
    """The stock card, which tells of any training, with our own section on usage."""
    usage = _USAGE.format(name=model.model_card_data.model_id or name)
    stock_usage = re.compile(r"^## Usage\n.*?(?=^<!--|^## )", re.M | re.S)
    with warn_once(silent=True):  # the stock card encodes examples of its own
        card, count = stock_usage.subn(lambda _: usage, generate_model_card(model), count=1)
    return card if count else f"{card}\n{usage}"
