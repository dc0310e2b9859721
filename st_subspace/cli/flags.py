"""Flags that several commands share, and the library objects that are built from them."""

import os
import re
from argparse import Action, ArgumentTypeError, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.augment.text.lookup import BUILTINS
from st_subspace.cli.parsing import Parser, Section
from st_subspace.encoding.options import FLAGS, Options
from st_subspace.files.formats import FORMATS
from st_subspace.files.lines import read_lines

if TYPE_CHECKING:
    from st_subspace.augment.augmenter import ReflectionAugmenter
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
_AUGMENTER_ARGUMENTS = """direction probability max_edits min_confidence protected_words
    protected_patterns names check ner language_guard seed""".split()


# Early checks


def check_shared_flags(options: Namespace) -> None:
    """Raise for a bad scoring option, model name or output, before any download or long job."""
    Options(**scoring_options(options))
    for flag in ("model", "check", "ner"):
        for name in values_of(options, flag):
            if isinstance(name, str):  # --check and --ner are True if they name no model
                _check_model_name(name)
    for output in values_of(options, "output"):
        check_output(output, "--output", folder=options.command in ("fit", "index"))


def values_of(options: Namespace, name: str) -> list[Any]:
    """Return a flag's values as a list, which is empty if the command did not get that flag."""
    values = getattr(options, name, None) or []
    return values if isinstance(values, list) else [values]


def check_output(path: Path, flag: str, *, folder: bool = False) -> None:
    """Raise if a file, or a `folder`, could not be written at `path`. Errors name the `flag`."""
    if not folder and path.is_dir():
        raise ValueError(f"{path} is a folder. Give {flag} the name of a file.")
    needed_folders = [path, *path.parents] if folder else path.parents
    nearest = next(parent for parent in needed_folders if parent.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, and not a folder. Choose another {flag}.")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"You may not write in {nearest.resolve()}. Choose another {flag}.")


def refuse_file_names(texts: list[str], remedy: str) -> None:
    """Raise if every text is the name of a file, since the user then meant the files' content."""
    # Unlike Path.is_file, this accepts a text that is too long to be a file's name.
    if all(map(os.path.isfile, texts)):
        names = " and ".join(map(repr, texts))
        raise ValueError(f"{names} are the names of files, and not texts. {remedy}")


def _check_model_name(name: str) -> None:
    """Raise unless `name` is a model's folder, or has the form of a name on the hub."""
    folder = Path(name).expanduser()
    if _HUB_NAME.fullmatch(name) and not folder.exists():
        return
    for file in _MODEL_FILES:
        # An interrupted save leaves the files in a hidden subfolder, from which loading recovers.
        if (folder / file).is_file() or any(folder.glob(f".*/{file}")):
            return
    raise FileNotFoundError(
        f"{name} is not a model's folder. Give one that save_pretrained wrote, or a hub name."
    )


# Types of flag values


def positive(text: str) -> int:
    """Parse a whole number above 0."""
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def separator(text: str) -> str:
    """Parse a cell separator, which is a single character or the word "tab"."""
    character = "\t" if text in ("tab", "\\t") else text
    if len(character) != 1 or character in '"\r\n':
        raise ArgumentTypeError(f"{text!r} cannot separate cells. Give one character, or tab")
    return character


# The model


def usable_device(options: Namespace) -> str | None:
    """Return --device, after checking that torch can create a tensor on it."""
    import torch

    try:
        torch.empty(0, device=options.device)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(
            f"--device {options.device} cannot be used here ({error!s:.200}). Try cpu."
        ) from None
    return options.device


def add_runtime_arguments(parser: Parser, *, batch_size: bool = True) -> None:
    """Add the flags that say where and how a model runs, which do not change what it is."""
    add = parser.section("running the model").add
    add("--device", help="such as cpu or cuda (a GPU if there is one)")
    add(
        "--backend", choices=["torch", "openvino", "onnx"], metavar="NAME", help="torch or openvino"
    )
    add("--dtype", choices=["float32", "bfloat16", "float16"], help="of the model's weights")
    if batch_size:
        add("--batch-size", type=positive, default=32, help="texts encoded at once (32)")


def runtime_options(options: Namespace) -> dict[str, Any]:
    """Return --device, --backend and --dtype as keywords for loading a SentenceTransformer."""
    from st_subspace.encoding.backends import check_backend

    backend = options.backend or "torch"
    check_backend(backend, options.dtype)
    model_kwargs = {"dtype": options.dtype} if options.dtype else None
    return {"device": usable_device(options), "backend": backend, "model_kwargs": model_kwargs}


def open_index(folder: Path, options: Namespace) -> "SubspaceIndex":
    """Open an index with the model that the flags describe, or else with the one saved in it."""
    from st_subspace.search.index import SubspaceIndex

    if "model" in options and _describes_a_model(options):  # `search` has no --model
        return SubspaceIndex.load(folder, load_model(options))
    device = usable_device(options)
    return SubspaceIndex.load(folder, device=device, backend=options.backend, dtype=options.dtype)


def add_model_arguments(
    parser: Parser, *, similarity: bool = True, action: type[Action] | str = "store"
) -> None:
    """Add --model, and the flags for its scoring options, its prompts and how it runs.

    Args:
        similarity: False leaves out the options that do not affect ranking.
        action: How argparse stores --model and the prompts.
    """
    parser.common.add("--model", action=action, help=f"a hub name or a folder ({DEFAULT_MODEL})")
    add = parser.section("encoding and scoring").add
    add("--prompt", action=action, help="put before each text and not scored, such as 'query: '")
    add("--query-prompt", action=action, help="for queries, if theirs differs from --prompt")
    for name, flag in FLAGS.items():
        if similarity or flag.ranks:
            parsing = {"type": flag.parse} if flag.parse else {"action": "store_true"}
            add(f"--{name.replace('_', '-')}", default=None, help=flag.help, **parsing)
    add_runtime_arguments(parser)


def scoring_options(options: Namespace) -> dict[str, Any]:
    """Return the fields of `Options` that the user set with flags."""
    values = {name: getattr(options, name, None) for name in FLAGS}
    return {name: value for name, value in values.items() if value is not None}


def _describes_a_model(options: Namespace) -> bool:
    """Return whether the user gave --model, a prompt or a scoring option."""
    names = "model", "prompt", "query_prompt", *FLAGS
    return any(getattr(options, name, None) is not None for name in names)


def load_model(options: Namespace) -> "SubspaceJohnson":
    """Load --model, or the default, with the scoring options and prompts that the flags give."""
    from st_subspace.model.johnson import SubspaceJohnson

    options.model = options.model or DEFAULT_MODEL
    try:
        model = SubspaceJohnson(
            options.model, **scoring_options(options), **runtime_options(options)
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


def add_vector_arguments(parser: Parser, default: str = "the recommended English space") -> None:
    """Add the flags that choose word vectors. `default` tells --help what is used without them."""
    section = parser.section(f"word vectors ({default})")
    add = section.exclusive().add
    add("--model", help="an encoder's hub name or folder")
    add("--vectors", type=Path, help="a word2vec, GloVe or fastText file, or a folder")
    add = section.add
    add("--vocabulary", type=Path, help="words to encode, one on each line")
    add("--language", default="en", help="of the vocabulary (%(default)s)")
    add("--limit", type=positive, help="read only the first rows of --vectors")
    add("--encoding", help="of the files, if they are not UTF-8")


def check_vector_flags(options: Namespace) -> None:
    """Raise for a flag that the chosen source of word vectors would ignore."""
    if (options.vocabulary and options.vectors) or (options.limit and not options.vectors):
        raise ValueError("--limit goes with --vectors, and --vocabulary does not.")


def read_words(path: Path | None, encoding: str | None) -> list[str] | None:
    """Read a file with a word on each line. Without a path, return None."""
    if path is None:
        return None
    return [line.strip() for line in read_lines(path, encoding)]


def load_vectors(options: Namespace) -> "WordVectors":
    """Read the word vectors of --vectors, or else encode --vocabulary with --model."""
    words = read_words(options.vocabulary, options.encoding)

    from st_subspace.words.vectors import WordVectors

    if options.vectors:
        return WordVectors.load(
            options.vectors, options.limit, encoding=options.encoding, language=options.language
        )
    return WordVectors.from_model(options.model, words, language=options.language)


# Tables


def add_file_arguments(parser: Parser) -> None:
    """Add all flags that say how to read an input file."""
    add = add_layout_arguments(parser).add
    add("--encoding", help="of the file, if it is not UTF-8")
    add("--no-header", action="store_true", help="the first row is data; columns are 1, 2, ...")


def add_layout_arguments(parser: Parser) -> Section:
    """Add the file flags other than --encoding and --no-header, and return their section."""
    section = parser.section("reading the file (- is standard input)")
    add = section.add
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
    return section


def file_options(options: Namespace) -> dict[str, Any]:
    """Return the flags of `add_file_arguments` as keywords for `Table`."""
    return layout_options(options) | {"header": not options.no_header}


def layout_options(options: Namespace) -> dict[str, Any]:
    """Return the flags that say how a file is written as keywords for `Table`, except `header`."""
    names = "encoding", "header_line", "separator", "quoted", "sheet"
    return {name: getattr(options, name) for name in names}


# Attributes


def add_attribute_arguments(parser: Parser, names: str = "follow") -> None:
    """Add the flags of `ReflectionAugmenter`. `names` is the default of --names."""
    parser.common.add(
        "--attribute",
        action="append",
        help=f"{BUILTINS[0]} (the default), {', '.join(BUILTINS[1:])}, a table of word pairs or "
        "groups, or a fitted folder; repeat it to apply several in turn",
    )
    add = parser.section("what to flip").add
    add(
        "--direction",
        choices=["both", "forward", "backward"],
        default="both",
        help="forward is male to female, singular to plural, capital to country",
    )
    add(
        "--probability",
        type=float,
        default=1.0,
        help="the chance that each distinct word changes (1)",
    )
    add("--max-edits", type=positive, help="the most words that change in a text")
    add(
        "--min-confidence",
        type=float,
        help="for the mirror's pairs (as saved in a fitted folder, or 0)",
    )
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
        help="keep whatever this matches",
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
    """Build the augmenter that the flags of `add_attribute_arguments` describe."""
    from st_subspace.augment.augmenter import ReflectionAugmenter

    keywords = {name: getattr(options, name) for name in _AUGMENTER_ARGUMENTS}
    return ReflectionAugmenter(options.attribute or "gender", **keywords)
