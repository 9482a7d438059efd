"""The library's messages in the words of the command line: options and commands, not Python."""

import ast
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress

from invariantc.models.catalog import BUILT_IN

Flags = Mapping[str, str]
"""By a keyword's name, its option. That of a parameter is like ``--set tol``."""

_WORD_BOUNDARY = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"


def model_name(title: str) -> str:
    """An estimator's name on the command line, from that of its class."""
    return re.sub(_WORD_BOUNDARY, "-", title).lower()


_PHRASES = {
    **{title: model_name(title) for title in BUILT_IN if re.search(_WORD_BOUNDARY, title)},
    "invariantc.models.CP": "fit cp",
    "recover_all": "recover-all",
    "select_rank": "select-rank",
    "Call detect": "Run detect",
    "call detect": "run detect",
    "with --variable, or in Python with variable=": "with --variable",
    "Open it with invariantc.load_model": "Give it to info, transform, predict or forecast",
    "Open it with invariantc.load_recovery": "Give it to info or --beyond",
    "For a file of data, use invariantc.load": "Write one with fit -o model.npz",
    "Use load_recovery": "Give a file that fit wrote",
    "or an ic.Noise": "(see also --symmetric-modes and --cumulants)",
    "or take one of g.cuts()": "or give --cut",
    "Select those, as xarray's sel and reindex do. Or pass the plain data, which are matched by "
    "position": "Keep those in the file, or give one without labels, which is matched by position",
    "Or pass the plain data, which are": "Or give a file without labels, which is",
    "it or correlated out": "it or --correlated out",
    "a fitted CP, Tucker or ODECO, or what recover or recover_all gave": "or the .npz of fit cp, "
    "tucker or odeco, of recover or of recover-all",
    "True, False or None": "true, false or none",
    "True or False": "true or false",
    "Its moments are those of mean, variance and cumulant": "Run moments for its moments",
    "with spiked_tensor and recover": "with experiment recovery",
    "each size in shape": "each size in --shape",
    "Found array with dim": "the data have order",
    "while dim <= 2 is required by": "but a table of samples is needed by",
    "Reshape your data to have the samples along axis 0, with X.reshape(-1, 1) for one feature or "
    "X.reshape(1, -1) for one sample": "Save them with a row for each sample",
    "use numpy.moveaxis(X, 0, -1); for a list of matrices, numpy.dstack": "give --modes 1,2,0",
    "Fit each column on its own, as MultiOutputClassifier does": "Fit each column on its own",
    "by tensor completion, with TensorCompletion": "with fit tensor-completion -o filled.npy",
}
# The arguments of a fit, where they cannot be the name of a mode or of a file's array.
_DATA = {"X": "the tensor", "y": "the response"}
_BEFORE_DATA = r"(?:^|(?:supported:|instead:|, but|entry of|[)'] of|samples of) )$"
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_VALUE = rf"{_QUOTED}|True|False|None|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|\([\d, ]*\)"
_SETTING = rf"(\w+)=({_VALUE})"
# A word is no part of an option or of a file's name.
_START, _END = r"(?<![-\w/\\.=])", r"(?![-\w/\\=]|\.\w)"
_TOKENS = re.compile(
    rf"{_START}(?:(?P<phrase>{'|'.join(map(re.escape, _PHRASES))}){_END}"
    rf"|(?P<settings>\w+=(?:{_VALUE})(?:, \w+=(?:{_VALUE}))*)"
    rf"|(?:{_QUOTED})"
    rf"|(?P<word>[a-z]\w*|X){_END})"
)


def as_options(message: str, flags: Flags) -> str:
    """Rewrite keywords, classes and functions. Quoted text and file names stay as they are.

    Examples
    --------
    >>> flags = {"index": "--index", "sort": "--sort", "max_iter": "--set max_iter"}
    >>> print(as_options("Give index='a b', sort=False. Raise max_iter for 'max_iter'.", flags))
    Give --index 'a b' --no-sort. Raise --set max_iter for 'max_iter'.
    """

    def rewritten(match: re.Match[str]) -> str:
        if match["phrase"]:
            return _PHRASES[match["phrase"]]
        if match["settings"]:
            with suppress(SyntaxError, ValueError, KeyError):  # a file's text may look like one
                given = re.findall(_SETTING, match[0])
                return " ".join(_option(flags[k], ast.literal_eval(text)) for k, text in given)
        word, before, after = match["word"], message[: match.start()], message[match.end() :]
        if word in flags and _is_keyword(word, before, after):
            return flags[word]
        if word in _DATA and re.search(_BEFORE_DATA, before) and re.match(r" [a-z]|[,.]", after):
            return _DATA[word]
        if word and word.endswith("_") and (lead := re.search(r"(?i)\b(see|for|so) $", before)):
            return word[:-1] + " in --json" * (lead[1].lower() != "so")
        return match[0]

    return _TOKENS.sub(rewritten, message)


def _is_keyword(word: str, before: str, after: str) -> bool:
    """Whether it is used as a name. "Lower the rank" is English, and "rank must be" is not."""
    if before.endswith("--set "):
        return False
    is_subject = not before.strip() and after.startswith(
        (" must ", ", unless ", " needs ", " cannot ", " is ")
    )
    is_object = re.search(r"\b(?:[Gg]iven?|[Rr]aise) $", before) or (
        word == "sigma" and not after.startswith(" =")
    )
    return "_" in word or is_subject or bool(is_object)


def _option(flag: str, value: object) -> str:
    text = value if isinstance(value, str) else str(value).lower()
    if isinstance(value, tuple):
        text = ",".join(map(str, value)) or "none"
    if flag.startswith("--set "):
        return f"{flag}={text}"
    if isinstance(value, bool):
        return flag if value else flag.replace("--", "--no-")
    # Text is quoted always, so that the full stop of a sentence is no part of it.
    is_bare = isinstance(value, str) and shlex.quote(text) == text
    return f"{flag} '{text}'" if is_bare else f"{flag} {shlex.quote(text)}"
