"""Which distribution of glossax is installed, and how to get a package that it lacks."""

import importlib.metadata
import sys

_FULL, _RUNTIME = "glossax", "glossax-runtime"

_EXTRAS = {
    "corpus": ("datatrove", "fasttext", "fastwarc", "mwparserfromhell", "resiliparse"),
    "ray": ("ray",),
    "vectors": ("gensim",),
    "pixels": ("freetype", "uharfbuzz"),
    "ipa": ("epitran",),
    "onnx": ("onnx", "onnxruntime"),
    "serve": ("fastapi", "fastapi_offline", "pydantic", "python_multipart", "starlette", "uvicorn"),
}


def distribution() -> str:
    return _FULL if any(importlib.metadata.distributions(name=_FULL)) else _RUNTIME


def version() -> str:
    return importlib.metadata.version(distribution())


def advice(module: str) -> str | None:
    """Returns what to install for a module that is missing, or None if glossax should have come with it."""
    package = module.partition(".")[0]
    extra = next((name for name, packages in _EXTRAS.items() if package in packages), None)
    if distribution() == _RUNTIME and extra != "serve":
        return f"this needs {package}, but {_RUNTIME} has only what runs an ONNX export; install {_FULL} instead"
    if package == "gensim" and sys.version_info >= (3, 14):
        return (
            "this needs gensim, which has no build for Python 3.14 or later; the methods ppmi and glove do without it"
        )
    return extra and f"this needs {package}: install glossax with the extra `{extra}`, as in pip install '.[{extra}]'"
