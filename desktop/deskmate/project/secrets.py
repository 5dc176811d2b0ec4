"""Detect secret files by path, and private keys and access tokens by content."""

import re
from collections.abc import Iterator
from functools import cache

# What editors, file managers and people append to a copy: `~`, `.bak`, ` copy 2`, ` (1)`, `.2026-01-31`.
_BACKUP_SUFFIX = (
    r"(?:\.~\d+~|[~#]|[ ][^./]*|"
    r"[._-](?:bak|bkp?|backup|old|orig|save|sw[a-p]|tmp|copy|prev|new|\d+))"
)
_DATA_EXTENSION = r"\.(?:json[c5]?|ya?ml|toml|ini|txt|properties|cfg|conf|config|xml|csv|plist|db|enc)"
_STAGE = r"[._-](?:local|dev|development|test|staging|prod|production)"
_PATTERNS = {
    # A cheap test that clears most paths. Every pattern below requires one of these substrings.
    "hint": r"""env|rc|secret|credential|account|adminsdk|key|kube|rsa|id_|ed25519|ecdsa|token|pass|history
        |\.(?:p[8efp1]|jks|kdbx|ovpn|tf[sv]|my|s3|boto|dev|deskmate|ssh|aws|gnupg|azure|docker|git|config)""",
    "backup": rf"{_BACKUP_SUFFIX}$",
    # .git/config holds the tokens of remote URLs; the directories after it hold uncompressed file versions.
    "directory": rf"""(?:^|/)(?:\.(?:ssh|aws|gnupg|kube|azure|secrets){_BACKUP_SUFFIX}?/
        |\.docker/[^/]*config[^/]*$|\.config/(?:gcloud/|gh/hosts)
        |\.git/(?:.*/)?(?:config(?:[.~\ ][^/]*)?$|(?:rebase-apply|rebase-merge|rr-cache|lfs)/))""",
    "template": rf"""(?:^|[._-])(?:example|sample|template|tmpl|dist|pub)$|\.d\.ts$
        |(?:^|[._-])(?:example|sample|template|schema)(?:{_DATA_EXTENSION}|\.env|\.tfvars)$""",
    "dotfile": r"""(?:^|[^a-z0-9])(?:\.env|[._]netrc|\.(?:flaskenv|dev\.vars|npmrc|pypirc|pgpass|my\.cnf
        |htpasswd|git-credentials|vault-token|s3cfg|boto|secrets?|dockercfg|\w+_history)(?![a-z]))
        |^\.deskmate-tmp-""",
    "code": r"""\.(?:py[icx]?|[cm]?[jt]sx?|vue|svelte|go|rs|java|class|kts?|scala|swift|[ch](?:pp|c|h)?|cs
        |rb|php|exs?|dart|lua|tf|proto|mdx?|rst|html?|s?css|map|snap|o|so|svg|png|jpe?g)$""",
    "name": rf"""(?:^|[^a-z])id_(?:rsa|dsa|ecdsa|ed25519)
        |(?:_(?:rsa|ed25519|ecdsa)|(?:^|[^a-z])(?:deploy_key|kubeconfig))(?:$|[.\ ]|{_STAGE})
        |\.(?:env|pem|p8|p12|pfx|ppk|jks|keystore|kdbx|keytab|ovpn|tfvars|tfstate|key(?![_-][a-z]))(?![a-z])
        |(?:^|[.\#\ ])env(?:{_STAGE})+(?:\.txt)?$
        |(?:client_secret|service[_-]?account|firebase-adminsdk).*\.json
        |(?:^|[^a-z])(?:secrets|credentials|secret(?:[_-]key)?(?![_-][a-z])|api[_-]?keys(?=\.txt|$))(?![a-z])
            (?:.*{_DATA_EXTENSION}(?![a-z])|\d*(?:{_STAGE})*$)""",
}

# Each pattern starts with a literal, which `re` finds much faster than an alternation.
_TOKEN_PATTERNS = (
    r"A[KS]IA(?P<value>[A-Z2-7]{16})(?![A-Za-z0-9+/])",  # AWS key ID
    r"_(?i:secret_access_key)[\"' \t:=]{1,8}(?P<value>[A-Za-z0-9+/]{40})(?![\w+/])",
    r"gh[pousr]_(?P<value>[A-Za-z0-9]{36,})",
    r"github_pat_(?P<value>\w{50,})",
    r"gl(?:pat|rt|dt)-(?P<value>[\w-]{20,})",
    r"xox[abeprs]-(?P<value>\d[A-Za-z0-9-]{20,})",
    r"hooks\.slack\.com/services/T\w{1,20}/B\w{1,20}/(?P<value>[A-Za-z0-9]{20,})",
    r"sk-(?:(?:proj|ant|svcacct|admin|or)-|(?=[A-Za-z0-9]{32}))(?P<value>[\w-]{32,})",  # model providers
    r"sk_live_(?P<value>[A-Za-z0-9]{20,})",
    r"rk_live_(?P<value>[A-Za-z0-9]{20,})",
    r"AIza(?P<value>[\w-]{35})(?![\w+/-])",
    r"GOCSPX-(?P<value>[\w-]{24,})",
    r"ya29\.(?P<value>[\w.-]{50,})",
    r"hf_(?P<value>[A-Za-z0-9]{34,})",
    r"npm_(?P<value>[A-Za-z0-9]{36,})",
    r"pypi-AgE(?P<value>[\w-]{50,})",
    r"SG\.(?P<value>[\w-]{22}\.[\w-]{43})",
    r"do[opr]_v1_(?P<value>[a-f0-9]{64})",
    r"dckr_pat_(?P<value>[\w-]{24,})",
    r"shpat_(?P<value>[a-f0-9]{32})",
    r"hvs\.(?P<value>[A-Za-z0-9][\w-]{50,})",
    r"AccountKey=(?P<value>[A-Za-z0-9+/]{86}==)",  # Azure storage
    r"AGE-SECRET-KEY-1(?P<value>[A-Z0-9]{58})",
    r"Private-Lines: \d+\s+(?P<value>[A-Za-z0-9+/=\s]{40,})",  # PuTTY
    # A base64-encoded PEM private key, as in a kubeconfig or a Kubernetes Secret.
    r"LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFU|FQyBQUklWQVRF|PUEVOU1NIIFBS)(?P<value>[A-Za-z0-9+/=]{60,})",
)
# The header alone is common in source code, so key material must follow it, after any PEM headers,
# escaped line breaks or string concatenation. The match extends to the footer, for redaction.
_PRIVATE_KEY_PATTERN = (
    r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5}(?:(?!--).){0,200}?"
    r"(?P<value>[A-Za-z0-9+/]{40,})(?:(?!--).){0,16000}"
)
# These also occur inside words and base64 data, so they must start a word or follow an escape like `\n`.
_AMBIGUOUS_PREFIXES = ("sk-", "AKIA", "ASIA", "AIza", "hf_")
_PLACEHOLDER = re.compile(r"example|placeholder|redacted|your[_-]|x{8}|0{12}", re.IGNORECASE)
_MIN_DISTINCT_CHARACTERS = 8


def is_secret(path: str) -> bool:
    """Return whether `path` names a secret file, or a backup or variant of one. The file is not read."""
    path = path.lower()
    if not _matches("hint", path):
        return False
    if _matches("directory", path):
        return True
    directory, _, original_name = path.rpartition("/")
    name = original_name
    while (suffix := _compile_path_pattern("backup").search(name)) and suffix.start():
        name = name[: suffix.start()]
    if _matches("template", name):
        return False
    if _matches("dotfile", original_name):
        return True
    if _matches("code", name):
        return False
    in_secrets_directory = directory.rpartition("/")[2] == "secrets" and not name.startswith(".git")
    return in_secrets_directory or _matches("name", name) or _matches("name", original_name)


def contains_secret(content: bytes | str) -> bool:
    """Return whether `content` holds a private key or an access token of a well-known format."""
    if isinstance(content, bytes):
        # The patterns are ASCII, which UTF-16 and UTF-32 pad with NUL bytes.
        is_wide = b"\0" in content[:4] or content.startswith((b"\xff\xfe", b"\xfe\xff"))
        content = (content.replace(b"\0", b"") if is_wide else content).decode("latin-1")
    return any(_find_secrets(content))


def redact_secrets(text: str) -> str:
    """Replace each private key and access token in `text`, for output that has no file to withhold."""
    parts, position = [], 0
    for start, end in sorted((match.start("value"), match.end()) for match in _find_secrets(text)):
        if start >= position:
            parts += [text[position:start], "[secret withheld]"]
        position = max(position, end)
    return "".join(parts) + text[position:]


def _find_secrets(text: str) -> Iterator[re.Match[str]]:
    for pattern in _compile_content_patterns():
        for match in pattern.finditer(text):
            value, previous = match["value"], text[max(match.start() - 2, 0) : match.start()]
            if match[0].startswith(_AMBIGUOUS_PREFIXES) and re.fullmatch(r"[^\\]?[A-Za-z0-9]", previous):
                continue
            if len(set(value)) >= _MIN_DISTINCT_CHARACTERS and not _PLACEHOLDER.search(value):
                yield match


def _matches(pattern_name: str, text: str) -> bool:
    return _compile_path_pattern(pattern_name).search(text) is not None


@cache
def _compile_path_pattern(name: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS[name], re.VERBOSE)


@cache
def _compile_content_patterns() -> list[re.Pattern[str]]:
    return [re.compile(source, re.ASCII | re.DOTALL) for source in (_PRIVATE_KEY_PATTERN, *_TOKEN_PATTERNS)]
