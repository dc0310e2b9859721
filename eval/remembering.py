"""A model that encodes each document once, so that all methods and scripts share the work."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from eval.common import E5
from st_subspace import SubspaceJohnson
from st_subspace.encoding.encoded import Encoded
from st_subspace.files.cache import digest


class Remembering(SubspaceJohnson):
    """Documents are kept in memory and, with a `folder`, on disk in float16."""

    @classmethod
    def load(cls, name, dtype="float32", folder=None):
        prompts = {"query": "query: ", "document": "passage: "} if name == E5 else None
        model = cls(name, prompts=prompts, model_kwargs={"dtype": dtype}, device="cpu")
        model.known, model.folder = {}, folder and Path(folder, digest([name, dtype])[:12])
        return model

    def encode_tokens(self, texts, role="", *, offsets=False, **options):
        if role != "document" or offsets:
            return super().encode_tokens(texts, role, offsets=offsets, **options)
        new = sorted(set(texts) - self.known.keys())
        self.known.update(zip(new, super().encode_tokens(new, role, **options), strict=True))
        return [self.known[text] for text in texts]

    def remember(self, texts):
        """Forget all other documents, and encode these unless the folder has them."""
        texts, self.known = sorted(set(texts)), {}
        path = self.folder and self.folder / f"{digest(texts)[:12]}.safetensors"
        if not path or not path.exists():
            encoded = self.encode_tokens(texts, "document", batch_size=16)
            if not path:
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            names = "tokens", "ids", "special"
            tensors = {name: torch.cat([getattr(text, name) for text in encoded]) for name in names}
            tensors["tokens"] = tensors["tokens"].half()
            tensors["pooled"] = torch.stack([text.pooled for text in encoded])
            tensors["sizes"] = torch.tensor([len(text.ids) for text in encoded])
            save_file(tensors, path)
        saved = load_file(path)
        sizes = saved["sizes"].tolist()
        columns = [saved["tokens"].float(), saved["ids"], saved["special"]]
        rows = map(Encoded, texts, *(column.split(sizes) for column in columns), saved["pooled"])
        self.known = dict(zip(texts, rows, strict=True))
