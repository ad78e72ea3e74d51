"""Downloads a Universal Dependencies treebank, named like `ud:wo_wtb/train`, from its repository on GitHub."""

import http.client
import json
import re
import ssl
import urllib.error
import urllib.request
from pathlib import Path

import certifi
import yaml

from glossax.messages import UserError

LANGUAGES = "https://raw.githubusercontent.com/UniversalDependencies/docs-automation/master/codes_and_flags.yaml"
REPOSITORIES = "https://api.github.com/repos/UniversalDependencies"

_NAME = re.compile(r"ud:(?P<id>(?P<language>[a-z]+)_(?P<treebank>[a-z\d]+))(@r?(?P<release>[\d.]+))?/(?P<split>\w+)")


def download(name: str, folder: Path) -> None:
    """Downloads a treebank's split into `folder`. It is one file, or several for a very large treebank."""
    if not (match := _NAME.fullmatch(name.lower())):
        raise UserError(f"{name}: write a treebank as ud:wo_wtb/train, or with a release as ud:wo_wtb@2.5/train")
    languages = yaml.load(_get(LANGUAGES, name), yaml.BaseLoader)  # other loaders would read the code `no` as False
    language = next((key for key, facts in languages.items() if facts["lcode"] == match["language"]), None)
    if language is None:
        raise UserError(f"{name}: Universal Dependencies has no language with the code {match['language']}")

    # A treebank's id does not give the letter case of its repository's name, but GitHub's API ignores case. The branch
    # `master` is the latest release.
    repository = f"UD_{language.replace(' ', '_')}-{match['treebank']}"
    ref = f"r{match['release']}" if match["release"] else "master"
    listing = json.loads(_get(f"{REPOSITORIES}/{repository}/contents?ref={ref}", name, f"{repository} at {ref}"))
    splits: dict[str, list[dict[str, str]]] = {}
    for entry in listing:
        if found := re.fullmatch(r"\w+-ud-([a-z]+)[\w-]*\.conllu", entry["name"]):
            splits.setdefault(found[1], []).append(entry)
    if match["split"] not in splits:
        raise UserError(f"{name}: {match['id']} has no {match['split']} split; it has {', '.join(splits) or 'none'}")
    for entry in splits[match["split"]]:
        (folder / entry["name"]).write_bytes(_get(entry["download_url"], name))


def _get(url: str, name: str, if_absent: str = "") -> bytes:
    # Trust certifi's certificates as well as the system's, because Python from python.org has none on macOS.
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    try:
        with urllib.request.urlopen(url, timeout=60, context=context) as response:
            return response.read()
    except (OSError, http.client.HTTPException) as error:
        if if_absent and isinstance(error, urllib.error.HTTPError) and error.code == 404:
            raise UserError(f"{name}: Universal Dependencies has no {if_absent}") from None
        raise OSError(f"{name}: cannot download {url}: {error}") from None
