"""Blocking calls to huggingface_hub. Slow to import: `hub` loads this module in a worker thread."""

import logging
import os
import re
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import httpx2
from huggingface_hub import HfApi, RepoFile, constants, errors, get_session, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from deskmate.llm.errors import ModelError, SourceUnavailableError

constants.HF_HUB_DISABLE_TELEMETRY = True
constants.DOWNLOAD_CHUNK_SIZE = 2**20  # progress and cancellation are checked once per chunk
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)

_TIMEOUT_SECONDS = 30


def list_files(repository: str, revision: str) -> list[RepoFile] | None:
    """Return the files of `repository` at `revision`, or None if the repository does not exist."""
    with _translate_errors(repository):
        get_session().timeout = _TIMEOUT_SECONDS  # the library's default is none
        api = HfApi(endpoint=_get_endpoint(), token=_get_token() or False)
        try:
            entries = list(api.list_repo_tree(repository, revision=revision, recursive=True))
        except errors.GatedRepoError, errors.RevisionNotFoundError:
            raise
        except errors.RepositoryNotFoundError, errors.HFValidationError:
            return None
        except errors.HfHubHTTPError as error:
            if error.response.status_code == 404:  # a mirror may omit the X-Error-Code header
                return None
            raise
        return [entry for entry in entries if isinstance(entry, RepoFile)]


def download_file(
    repository: str, revision: str, path: str, size: int, target: Path, on_chunk: Callable[[int], None]
) -> None:
    """Append the missing bytes of `path` to `target`. `on_chunk` gets byte counts, and may raise to abort."""
    # Not hf_hub_download, which deletes a partial file when it is interrupted.
    with target.open("ab") as output, _translate_errors(repository):
        http_get(
            hf_hub_url(repository, path, revision=revision, endpoint=_get_endpoint()),
            output,
            resume_size=output.tell(),
            expected_size=size,
            headers=build_hf_headers(token=_get_token() or False),
            tqdm_class=cast(Any, partial(_ProgressAdapter, on_chunk)),
        )


class _ProgressAdapter:
    """The part of tqdm's interface that http_get uses."""

    def __init__(self, on_chunk: Callable[[int], None], **options: object) -> None:
        self.update = on_chunk

    def __enter__(self) -> _ProgressAdapter:
        return self

    def __exit__(self, *error: object) -> None:
        pass


def _get_endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _get_token() -> str:
    token = os.environ.get("HF_TOKEN", "").strip()
    # The HTTP library quotes an invalid header value in its error.
    if not re.fullmatch(r"[!-~]*", token):
        raise ModelError("HF_TOKEN contains whitespace, control or non-ASCII characters. Set it again.")
    return token


@contextmanager
def _translate_errors(repository: str) -> Generator[None]:
    """Response bodies are never quoted, because a server may echo the token."""
    try:
        yield
    except errors.RevisionNotFoundError:
        raise SourceUnavailableError(
            f"{repository} has no such branch, tag or commit. Check the link."
        ) from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        advice = "If it is gated, accept its terms and set HF_TOKEN." if status in (401, 403) else ""
        raise SourceUnavailableError(
            f"Hugging Face answered {status} for {repository}. {advice or 'Try again later.'}"
        ) from None
    except errors.OfflineModeIsEnabled:
        raise SourceUnavailableError("HF_HUB_OFFLINE is set, so Hugging Face is not contacted.") from None
    except httpx2.HTTPError as error:
        raise SourceUnavailableError(
            f"The connection to Hugging Face failed ({type(error).__name__}). "
            "Check the network and try again: a download resumes where it stopped."
        ) from None
    except (ImportError, ValueError, httpx2.InvalidURL) as error:
        raise SourceUnavailableError(
            f"The request for {repository} failed ({error}). Check HF_ENDPOINT and the proxy settings."
        ) from None
