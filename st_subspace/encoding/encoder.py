"""A SentenceTransformer whose embeddings are token vectors."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import torch
from sentence_transformers import SentenceTransformer
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from st_subspace.encoding.backends import check_backend
from st_subspace.encoding.batching import encode_in_batches
from st_subspace.encoding.embeddings import Origin, marked
from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.kinds import WITH_OFFSETS, Features, input_modules, kind_of, merged
from st_subspace.encoding.modules import prepare_for_tokens
from st_subspace.encoding.options import Options
from st_subspace.encoding.reader import Reader
from st_subspace.encoding.readings import Reading
from st_subspace.encoding.vectors import token_vectors
from st_subspace.texts import as_texts

Role = Literal["", "query", "document"]
_PROMPT_NAMES = {"": (), "query": ("query",), "document": ("document", "passage", "corpus")}
_OUTPUTS = ("sentence_embedding", "token_embeddings", "pooled_embedding")
_READING = ("prompt", "task", "processing_kwargs")
_CHARACTERS_FOR_IDF = 200_000


class TokenTransformer(SentenceTransformer):
    """Encodes texts as token vectors. Its modules are stock ones, so it saves as a stock model."""

    settings: Options
    truncate_dim: int | None

    def __init__(self, model_name_or_path: str | None, **kwargs: Any) -> None:
        _refuse_lossy(kwargs.get("truncate_dim"), None)
        check_backend(
            kwargs.get("backend", "torch"), (kwargs.get("model_kwargs") or {}).get("dtype")
        )
        super().__init__(model_name_or_path, **kwargs)
        self.pooled_dim, self.truncate_dim = self.truncate_dim, None  # it is for pooled vectors
        prepare_for_tokens(self)

    @property
    def depth(self) -> int:
        """The number of layers after the embeddings, in the shallowest route."""
        return min(kind_of(module).depth() for module in input_modules(self))

    def encode_tokens(
        self,
        texts: Iterable[str],
        role: Role = "",
        *,
        extraction: Options | None = None,
        offsets: bool = False,
        **options: Any,
    ) -> list[Encoded]:
        """Return each text's token vectors and ids. `options` are those of `encode`.

        `role` chooses the prompt for queries or documents, and `extraction` replaces the model's
        options for this call. With `offsets`, the result says where each token lies in its text.
        """
        _refuse_lossy(
            options.pop("truncate_dim", None) or self.truncate_dim, options.get("precision")
        )
        for name in ("precision", "convert_to_numpy", "convert_to_tensor", "normalize_embeddings"):
            options.pop(name, None)  # they shape what `encode` returns
        if offsets:
            options["processing_kwargs"] = merged(options.get("processing_kwargs"), WITH_OFFSETS)
        texts = as_texts(texts)
        with self.workers(self._with_role(role, options)) as options:
            return encode_in_batches(self, texts, extraction or self.settings, **options)

    def readings(self, texts: Sequence[str]) -> list[Reading]:
        """Return the texts as this model reads them. A symmetric model adds counterfactuals."""
        return list(map(Reading, texts))

    def encode_readings(
        self, readings: Sequence[Reading], role: Role = "", **options: Any
    ) -> list[Encoded]:
        """Encode `readings` or their parts, as `encode_tokens` does texts."""
        return self.encode_tokens([reading.text for reading in readings], role, **options)

    def reader(self, role: Role = "", **options: Any) -> Reader:
        """Return a `Reader` that tokenizes as `encode_tokens` would with these arguments."""
        options = self._with_role(role, options)
        return Reader(self, **{name: options[name] for name in _READING if name in options})

    @contextmanager
    def workers(self, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Start a pool of processes if `device` is a list, and yield options that use the pool."""
        devices = options.get("device")
        if not isinstance(devices, list) or not devices or options.get("pool"):
            yield options
            return
        pool = self.start_multi_process_pool(devices)
        try:
            yield options | {"device": None, "pool": pool}
        finally:
            self.stop_multi_process_pool(pool)

    def token_ids(self, texts: Sequence[str]) -> Iterator[Sequence[int]]:
        """Yield each text's token ids without truncation, for its first 200,000 characters."""
        first, *others = map(kind_of, input_modules(self))
        if any(kind.vocabulary() != first.vocabulary() for kind in others):
            raise ValueError(
                "This model's routes have different vocabularies, so one table of token weights "
                "cannot serve them. Leave out idf and calibration."
            )
        starts = [text[:_CHARACTERS_FOR_IDF] for text in texts]
        return (tokenized.ids for tokenized in Reader(self).uncut(starts))

    def encode(
        self,
        inputs: str | Iterable[str] | None = None,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int = 32,
        show_progress_bar: bool | None = None,
        output_value: str | None = "sentence_embedding",
        precision: str | None = "float32",
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        device: Any = None,
        normalize_embeddings: bool = False,
        truncate_dim: int | None = None,
        pool: Any = None,
        chunk_size: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """Return token vectors, zero-padded to (n, tokens, dim), or (1, tokens, dim) for a string.

        With `convert_to_numpy=False` the result is a list of (tokens, dim) tensors, which takes
        less memory and is scored the same. `normalize_embeddings` does not change tokens: the score
        does not depend on scale, and the norms are its weights.

        `output_value="pooled_embedding"` gives what the plain model would, (n, dim), and
        `output_value=None` a dict with both for each text.
        """
        if output_value not in (None, *_OUTPUTS, "input_ids", "attention_mask"):
            raise ValueError(f"output_value must be None or in {_OUTPUTS}, not {output_value!r}.")
        inputs = kwargs.pop("sentences", inputs)
        pooled_dim = self.pooled_dim
        if output_value == "pooled_embedding":
            pooled_dim, truncate_dim = truncate_dim or pooled_dim, None
        texts = self.encode_tokens(
            as_texts(inputs, "inputs"),
            prompt_name=prompt_name,
            prompt=prompt,
            batch_size=batch_size,
            show_progress_bar=show_progress_bar,
            precision=precision,
            device=device,
            truncate_dim=truncate_dim,
            pool=pool,
            chunk_size=chunk_size,
            to_cpu=convert_to_numpy and not convert_to_tensor,
            **kwargs,
        )
        rows = [_output(text, output_value, pooled_dim, normalize_embeddings) for text in texts]
        is_stacked = convert_to_numpy or convert_to_tensor
        origin = Origin(self.settings, self) if output_value in _OUTPUTS[:2] else None
        if is_stacked and output_value == "sentence_embedding":
            stacked = pad_sequence(rows, batch_first=True) if rows else torch.zeros(0, 0, 0)
        elif is_stacked and output_value == "pooled_embedding":
            stacked = torch.stack(rows) if rows else torch.zeros(0, 0)
            stacked = stacked[0] if isinstance(inputs, str) else stacked
        else:
            rows = [marked(row, origin) for row in rows]
            return rows[0] if isinstance(inputs, str) else rows
        return marked(stacked if convert_to_tensor else stacked.cpu().numpy(), origin)

    def encode_document(
        self,
        inputs: str | Iterable[str] | None = None,
        prompt_name: str | None = None,
        *arguments: Any,
        **options: Any,
    ) -> Any:
        """Encode with the model's prompt for a "document", a "passage" or a "corpus"."""
        inputs, name = (
            options.pop("sentences", inputs),
            prompt_name or self._prompt_name("document"),
        )
        return self.encode(inputs, name, *arguments, task="document", **options)

    def preprocess(
        self, inputs: Sequence[str], prompt: str | None = None, **kwargs: Any
    ) -> Features:
        """Tokenize a batch, and mark which tokens are scored."""
        kwargs.pop("extraction", None)
        return Reader(self, prompt=prompt, **kwargs).features(inputs) if len(inputs) else {}

    def forward(
        self, input: Features, extraction: Options | None = None, **kwargs: Any
    ) -> Features:
        """Run a batch. `sentence_embedding` holds its token vectors, where losses look for them."""
        output = token_vectors(self, input, extraction or self.settings, **kwargs)
        if extraction is None:  # a loss is calling, which may be one for cosine
            origin = Origin(self.settings, self)
            output["sentence_embedding"] = marked(output["sentence_embedding"], origin)
        return output

    def get_sentence_embedding_dimension(self) -> int | None:
        """Return the size of a token vector, unless mteb is about to wrap this as a plain model."""
        # mteb has no hook for a subclass of SentenceTransformer, so we look at the caller. This is
        # the only method that mteb calls before it fails with an error that gives no remedy.
        frame = inspect.currentframe()
        caller = frame.f_back.f_globals.get("__name__", "") if frame and frame.f_back else ""
        if caller.startswith("mteb."):
            raise TypeError(
                "mteb needs one vector for each text, and this model gives one for each token. "
                "Call mteb.evaluate(MtebModel(model), with_main_score(tasks)), with both names "
                "imported from st_subspace.benchmark.wrapper."
            )
        return super().get_sentence_embedding_dimension()

    def get_model_kwargs(self) -> list[str]:
        """Return the keyword arguments that `encode` accepts, with "extraction" added."""
        return [*super().get_model_kwargs(), "extraction"]

    def _with_role(self, role: Role, options: dict[str, Any]) -> dict[str, Any]:
        """Add the prompt and the task that `encode_query` or `encode_document` would choose."""
        options = {"task": role} | options if role else dict(options)
        name = options.pop("prompt_name", None)
        if options.get("prompt") is not None:
            return options
        if name is not None and name not in self.prompts:
            raise ValueError(f"There is no prompt {name!r}. The model has {list(self.prompts)}.")
        name = name or self._prompt_name(role) or self.default_prompt_name
        return options | {"prompt": self.prompts.get(name) or ""}

    def _prompt_name(self, role: Role) -> str | None:
        """Return the name of the role's prompt, and prefer one that is not empty.

        sentence-transformers gives every model an empty "document" prompt, which would hide a
        "passage" prompt.
        """
        names = [name for name in _PROMPT_NAMES[role] if name in self.prompts]
        return next(filter(self.prompts.get, names), names[0] if names else None)


def _output(text: Encoded, name: str | None, pooled_dim: int | None, unit: bool) -> Any:
    """Return what `encode` gives for one text and one `output_value`, or all values for None."""
    if name in ("sentence_embedding", "token_embeddings"):
        return text.tokens
    pooled = text.pooled[:pooled_dim]
    features = {
        "sentence_embedding": text.tokens,
        "token_embeddings": text.tokens,
        "attention_mask": torch.ones_like(text.special),
        "input_ids": text.ids,
        "pooled_embedding": normalize(pooled, dim=0) if unit else pooled,
    }
    return features[name] if name else features


def _refuse_lossy(truncate_dim: int | None, precision: str | None) -> None:
    """Raise for options of the stock `encode` that would distort token vectors."""
    if truncate_dim is not None or precision not in (None, "float32"):
        raise ValueError(
            "truncate_dim and precision are made for pooled vectors, and would distort the spans "
            "of token vectors. Leave them out."
        )
