"""Fetching a model from the Hugging Face hub."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors, utils

from glossax.messages import UserError, note, shows_progress
from glossax.models import huggingface
from glossax.models.backbone import Backbone
from glossax.models.onnx import layout
from glossax.text.inputs import loading

_BOT = "SFconvertbot"


class _LateBar(utils.tqdm):
    """A progress bar that appears only after a delay, so that loading a cached model shows none."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not shows_progress():
            kwargs["disable"] = True
        super().__init__(*args, **kwargs | {"delay": 2})


def download(
    source: str,
    *,
    weights: bool = True,
    check: Callable[[Backbone], None] = lambda config: None,
    before_weights: Callable[[], None] = lambda: None,
) -> Path:
    """Downloads `REPO` or `REPO@REVISION`, and returns its folder in the cache, which is named after the commit.

    If a repository has only pickled weights, this uses the safetensors that the hub's bot keeps in a pull request.
    Before any weights are fetched, `check` may refuse the model, and for JAX's weights `before_weights` is called.
    """
    folder = _snapshot(source, weights, check, before_weights)
    if not weights or huggingface.has_weights(folder) or layout.is_export(folder):
        return folder
    repo = source.partition("@")[0]
    converted = f"{repo}@{_conversion(repo, commit=folder.name)}"
    note(f"{source} has no safetensors; using the hub's own conversion of its weights, {converted}")
    return _snapshot(converted, weights, check, before_weights)


def _conversion(repo: str, commit: str) -> str:
    """Returns the revision of the pull request in which the hub's bot converted `commit` to safetensors.

    Anyone may open a pull request, so its author is checked. Raises UserError if there is no such pull request.
    """
    api = huggingface_hub.HfApi()
    try:
        for request in api.get_repo_discussions(repo, author=_BOT, discussion_type="pull_request"):
            if request.author == _BOT and (revision := request.git_reference):
                commits = api.list_repo_commits(repo, revision=revision)
                if [parent.commit_id for parent in commits[1:2]] == [commit]:
                    return revision
        reason = "the hub has no conversion of this revision"
    except (OSError, utils.httpx.HTTPError):
        reason = "the hub could not be asked for a conversion"
    raise UserError(
        f"{repo} has no {huggingface.WEIGHTS}, {reason}, and glossax never unpickles weights. "
        f"If pull request N has that file, name the model {repo}@refs/pr/N. {huggingface.HOW_TO_CONVERT}"
    )


def _snapshot(
    source: str, weights: bool, check: Callable[[Backbone], None], before_weights: Callable[[], None]
) -> Path:
    repo, _, revision = source.partition("@")
    wanted = [huggingface.CONFIG, huggingface.GLOSSAX_JSON, *loading.FILES, *loading.OLDER_FILES]
    try:
        config = Path(huggingface_hub.hf_hub_download(repo, huggingface.CONFIG, revision=revision or None))
        if weights:
            # Refuse another kind of model before fetching gigabytes of it.
            check(huggingface.load_config(config.parent))
            if layout.is_export(config.parent):
                wanted += layout.PATTERNS
            else:
                before_weights()
                wanted += [huggingface.WEIGHTS, huggingface.WEIGHTS_INDEX, "model-*.safetensors"]
        folder = huggingface_hub.snapshot_download(
            repo, revision=revision or None, allow_patterns=wanted, tqdm_class=_LateBar
        )
        return Path(folder)
    except errors.HFValidationError:
        reason = "it is not a valid hub id"
    except errors.RevisionNotFoundError:
        reason = f"the hub has no revision {revision!r} of it"
    except errors.GatedRepoError:
        reason = "the hub gives it only to those who have accepted its terms and run `hf auth login`"
    except errors.LocalEntryNotFoundError:
        reason = "the hub could not be reached, or refused it"
    except (errors.RepositoryNotFoundError, errors.EntryNotFoundError):
        reason = "the hub has no such model"
    except OSError as error:
        reason = f"fetching it from the hub failed: {str(error).strip().splitlines()[0]}"
    advice = "" if "/" in source else "; a hub id has its owner's name, as in FacebookAI/xlm-roberta-base"
    raise UserError(f"unknown model {source!r}: there is no such folder, and {reason}{advice}")
