"""Flags that several commands share: their help, their checks, and what they stand for."""

import os
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.augment.text.lookup import BUILTINS, LEARNED_MANIFEST
from st_subspace.encoding.options import FLAGS, Options
from st_subspace.files.formats import FORMATS

if TYPE_CHECKING:
    from st_subspace.augment.augmenter import ReflectionAugmenter
    from st_subspace.files.tables import Row, Table
    from st_subspace.model.johnson import SubspaceJohnson
    from st_subspace.search.index import SubspaceIndex
    from st_subspace.words.vectors import WordVectors

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_MODEL_FILES = (
    "config.json",
    "modules.json",
    "adapter_config.json",
    "config_sentence_transformers.json",
)
_DEVICES = "cpu cuda mps xpu hpu npu xla mtia maia hip ipu mlu musa privateuseone".split()

_AUGMENTER_ARGUMENTS = """direction probability max_edits min_confidence names check ner
    language_guard seed""".split()


# Checks that need no model, so that a mistake is reported at once


def check_shared_flags(options: Namespace) -> None:
    given = vars(options)
    Options(**{name: given[name] for name in FLAGS if given.get(name) is not None})
    for name in (*values_of(options, "model"), given.get("check"), given.get("ner")):
        if name and isinstance(name, str):
            _check_model(name)
    if vectors := given.get("vectors"):
        _check_vectors(vectors)
    for output in values_of(options, "output"):
        check_output(output, "--output", folder=options.command in ("fit", "index"))


def values_of(options: Namespace, name: str) -> list[Any]:
    """Some commands take a flag once, some several times, and some not at all."""
    given = getattr(options, name, None) or []
    return given if isinstance(given, list) else [given]


def check_output(path: Path, flag: str, *, folder: bool = False) -> None:
    if not folder and path.is_dir():
        raise ValueError(f"{path} is a folder. Give {flag} the name of a file.")
    places = [path, *path.parents] if folder else path.parents
    nearest = next(place for place in places if place.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, and not a folder. Choose another {flag}.")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"You may not write in {nearest.resolve()}. Choose another {flag}.")


def require_file(path: Path) -> None:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. Check the path.")


def holds_any(folder: Path, names: Iterable[str]) -> bool:
    """A save that was interrupted may have left the file in a subfolder, until it is opened."""
    return any((folder / name).is_file() or any(folder.glob(f".*/{name}")) for name in names)


def refuse_file_names(texts: list[str], remedy: str) -> None:
    # Unlike Path.is_file, this takes a text that is too long to be a name.
    if all(map(os.path.isfile, texts)):
        names = " and ".join(map(repr, texts))
        raise ValueError(f"{names} are the names of files, and not texts. {remedy}")


def _check_model(name: str) -> None:
    """Only the hub can tell whether it has a name, but anything else must be a model's folder."""
    folder = Path(name).expanduser()
    if (folder.exists() or not _HUB_NAME.fullmatch(name)) and not holds_any(folder, _MODEL_FILES):
        raise FileNotFoundError(
            f"{name} is not a model's folder. Give one that save_pretrained wrote, or a hub name."
        )


def _check_vectors(path: Path) -> None:
    if not path.is_dir():
        require_file(path)
    elif not holds_any(path, ["word_vectors.json"]):
        raise FileNotFoundError(
            f"{path} has no word_vectors.json. Give a file of vectors, or a folder that "
            "WordVectors saved. For an encoder's folder, use --model."
        )


# Kinds of value


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def separator(text: str) -> str:
    mark = "\t" if text in ("tab", "\\t") else text
    if len(mark) != 1 or mark in '"\r\n':
        raise ArgumentTypeError(f"{text!r} cannot separate cells. Give one character, or tab")
    return mark


def device(name: str) -> str:
    """Only the spelling: `usable_device` needs torch, so it waits for the other checks."""
    if not re.fullmatch(rf"({'|'.join(_DEVICES)})(:[0-9]+)?", name):
        raise ArgumentTypeError(f"{name!r} is not a device. Try cpu, cuda, cuda:1 or mps")
    return name


# The model


def usable_device(options: Namespace) -> str | None:
    import torch

    try:
        torch.empty(0, device=options.device)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(
            f"--device {options.device} cannot be used here ({error!s:.200}). Try cpu."
        ) from None
    return options.device


def add_runtime_arguments(parser: Any) -> None:
    """Add the flags that say where and how a model runs, which do not change what it is."""
    add = parser.add_argument
    add("--device", type=device, help="such as cpu or cuda (a GPU if there is one)")
    add(
        "--backend", choices=["torch", "openvino", "onnx"], metavar="NAME", help="torch or openvino"
    )
    add("--dtype", choices=["float32", "bfloat16", "float16"], help="of the model's weights")


def runtime(options: Namespace) -> dict[str, Any]:
    """Return those flags as arguments for loading a sentence-transformers model."""
    from st_subspace.encoding.backends import check_backend

    backend = options.backend or "torch"
    check_backend(backend, options.dtype)
    model_kwargs = {"dtype": options.dtype} if options.dtype else None
    return {"device": usable_device(options), "backend": backend, "model_kwargs": model_kwargs}


def open_index(folder: Path, options: Namespace) -> "SubspaceIndex":
    """Open an index with the model that the flags name, or else with its own."""
    from st_subspace.search.index import SubspaceIndex

    if "model" in options and names_a_model(options):  # `search` has no such flags
        return SubspaceIndex.load(folder, load_model(options))
    device = usable_device(options)
    return SubspaceIndex.load(folder, device=device, backend=options.backend, dtype=options.dtype)


def add_model_arguments(
    parser: ArgumentParser, *, similarity: bool = True, action: type[Action] | str = "store"
) -> None:
    """`action` is that of the model and its prompts."""
    group = parser.add_argument_group("model")
    add = partial(group.add_argument, action=action)
    add("--model", help=f"a hub name or a folder ({DEFAULT_MODEL})")
    for name, flag in FLAGS.items():
        if similarity or flag.ranks:
            value: dict[str, Any] = {"type": flag.parse} if flag.parse else {"action": "store_true"}
            group.add_argument(f"--{name.replace('_', '-')}", default=None, help=flag.help, **value)
    add("--prompt", help="put before each text and not scored, such as 'query: '")
    add("--query-prompt", help="for queries, if theirs differs from --prompt")
    add_runtime_arguments(group)
    group.add_argument("--batch-size", type=positive, default=32, help="texts encoded at once (32)")


def names_a_model(options: Namespace) -> bool:
    """Whether any flag that decides the tokens or the score was given."""
    names = "model", "prompt", "query_prompt", *FLAGS
    return any(getattr(options, name, None) is not None for name in names)


def load_model(options: Namespace) -> "SubspaceJohnson":
    from st_subspace.model.johnson import SubspaceJohnson

    options.model = options.model or DEFAULT_MODEL
    try:
        model = SubspaceJohnson(
            options.model,
            **{
                name: value for name in FLAGS if (value := getattr(options, name, None)) is not None
            },
            **runtime(options),
        )
    except OSError as error:
        raise OSError(
            f"Could not load the model {options.model!r}. Check the name and the connection, or "
            f"give a folder. ({str(error).strip().splitlines()[0]})"
        ) from error
    if options.prompt:
        model.prompts = dict.fromkeys(["query", "document"], options.prompt)
        model.default_prompt_name = "document"
    if options.query_prompt:
        model.prompts["query"] = options.query_prompt
    return model


# Word vectors


def add_vector_arguments(
    parser: ArgumentParser, default: str = "the recommended English space"
) -> None:
    group = parser.add_argument_group(f"word vectors ({default})")
    origin = group.add_mutually_exclusive_group()
    origin.add_argument("--model", help="an encoder's hub name or folder")
    origin.add_argument(
        "--vectors", type=Path, help="a word2vec, GloVe or fastText file, or a folder"
    )
    group.add_argument("--vocabulary", type=Path, help="words to encode, one on each line")
    group.add_argument("--language", default="en", help="of the vocabulary (%(default)s)")
    group.add_argument("--limit", type=positive, help="read only the first rows of --vectors")
    group.add_argument("--encoding", help="of the files, if they are not UTF-8")


def check_vector_flags(options: Namespace) -> None:
    if options.vocabulary if options.vectors else options.limit:
        raise ValueError("--limit goes with --vectors, and --vocabulary does not.")
    if options.vocabulary and not options.vocabulary.is_fifo():
        require_file(options.vocabulary)
    if options.language != "en" and not (options.model or options.vectors):
        raise ValueError(
            f"The default word vectors are English. For {options.language!r}, give a --model, "
            "such as sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
        )


def load_vectors(options: Namespace) -> "WordVectors":
    from st_subspace.files.lines import read_lines

    path = options.vocabulary
    words = path and [line.strip() for line in read_lines(path, options.encoding)]

    from st_subspace.words.vectors import WordVectors

    if options.vectors:
        return WordVectors.load(
            options.vectors, options.limit, encoding=options.encoding, language=options.language
        )
    return WordVectors.from_model(options.model, words, language=options.language)


# Tables


def add_file_arguments(parser: ArgumentParser) -> None:
    group = add_layout_arguments(parser)
    group.add_argument("--encoding", help="of the file, if it is not UTF-8")
    group.add_argument(
        "--no-header", action="store_true", help="the first row is data; columns are 1, 2, ..."
    )


def add_layout_arguments(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("reading the file (- is standard input)")
    add = group.add_argument
    add(
        "--format",
        choices=[*FORMATS, "txt"],
        help="of standard input, or of a file whose name does not tell",
    )
    add("--header-line", type=positive, metavar="N", help="the line where the table starts")
    add("--separator", type=separator, help="between cells, such as ';' or tab")
    add(
        "--quotes",
        dest="quoted",
        action=BooleanOptionalAction,
        help="do quotation marks enclose cells?",
    )
    add("--sheet", help="of an .xlsx file (the first)")
    return group


def open_table(path: Path, options: Namespace, expected: Collection[str]) -> "Table":
    from st_subspace.files.tables import Table

    return Table(path, expected, header=not options.no_header, **table_options(options))


def table_options(options: Namespace) -> dict[str, Any]:
    """The flags that say how a file is written, as arguments of `Table`."""
    names = "encoding", "header_line", "separator", "quoted", "sheet"
    return {name: getattr(options, name) for name in names}


def with_progress(table: "Table", size: int) -> "Iterator[list[Row]]":
    from tqdm import tqdm

    with tqdm(total=table.length, unit="row", delay=0.5) as progress:
        for rows in table.batches(size):
            yield rows
            progress.update(len(rows))


# Attributes


def add_attribute_arguments(parser: ArgumentParser, names: str = "follow") -> None:
    add = parser.add_argument_group("what to flip").add_argument
    add(
        "--attribute",
        action="append",
        help=f"{BUILTINS[0]} (the default), {', '.join(BUILTINS[1:])}, a table of word pairs or "
        "groups, or a fitted folder; repeat it to apply several in turn",
    )
    add(
        "--direction",
        choices=["both", "forward", "backward"],
        default="both",
        help="forward is male to female, singular to plural, capital to country",
    )
    add("--probability", type=float, default=1.0, help="that each different word changes (1)")
    add("--max-edits", type=positive, help="the most words that change in a text")
    add("--min-confidence", type=float, help="for the mirror's pairs (a fitted folder's own, or 0)")
    add(
        "--protect",
        dest="protected_words",
        action="append",
        default=[],
        metavar="WORD",
        help="a word or phrase to keep",
    )
    add(
        "--protect-pattern",
        dest="protected_patterns",
        action="append",
        default=[],
        metavar="REGEX",
        help="its matches stay",
    )
    add(
        "--names",
        choices=["follow", "keep", "skip", "swap"],
        default=names,
        help="for gender: first names follow the words that refer to them; or keep them, skip rows "
        f"where one would clash, or swap them all ({names})",
    )
    add(
        "--check",
        nargs="?",
        const=True,
        metavar="MODEL",
        help="let a masked language model settle unsure words (DistilBERT); put it after the texts",
    )
    add(
        "--ner",
        nargs="?",
        const=True,
        metavar="MODEL",
        help="let a named-entity model tell people from firms and products (dslim/bert-base-NER); "
        "an audit and --check do so by default",
    )
    add(
        "--no-ner",
        dest="ner",
        action="store_false",
        default=None,
        help="find people by the rules alone, which downloads nothing",
    )
    add(
        "--no-language-guard",
        dest="language_guard",
        action="store_false",
        help="rewrite texts that are not in English too",
    )
    add("--seed", type=int, default=0, help="of every random choice (0)")


def make_augmenter(options: Namespace) -> "ReflectionAugmenter":
    from st_subspace.augment.augmenter import ReflectionAugmenter

    _check_attributes(options)
    return ReflectionAugmenter(
        options.attribute or "gender",
        protected_words=options.protected_words,
        protected_patterns=options.protected_patterns,
        **{name: getattr(options, name) for name in _AUGMENTER_ARGUMENTS},
    )


def _check_attributes(options: Namespace) -> None:
    """Opening a fitted folder imports torch, so the other arguments are checked before that."""
    from st_subspace.augment.augmenter import as_source, protections

    protections((), options.protected_patterns)
    for name in options.attribute or ():
        if name.lower() in BUILTINS or Path(name).is_file():
            continue
        if not Path(name).is_dir():
            as_source(name)  # raises, with the list of attributes
        if not holds_any(Path(name), ["reflector.json", LEARNED_MANIFEST]):
            raise FileNotFoundError(
                f"{name} has no reflector.json or {LEARNED_MANIFEST}. Give a folder that "
                "`st-subspace fit` saved."
            )
