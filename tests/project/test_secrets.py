import base64
import string

import pytest

from deskmate.project.root import SecretFileError
from deskmate.project.secrets import contains_secret, is_secret, redact_secrets
from tests.support.fake_secrets import (
    make_private_key,
    make_random_text,
    make_service_account_key,
    make_token,
)

SECRET_NAMES = """.env prod.env .envrc .flaskenv .dev.vars id_rsa id_dsa id_ed25519 github_ecdsa deploy_key
    site.pem site.key a.p8 a.p12 a.pfx a.ppk a.jks a.keystore a.kdbx a.keytab a.ovpn .netrc _netrc .npmrc
    .pypirc .pgpass .my.cnf .htpasswd .git-credentials .vault-token .s3cfg .boto credentials kubeconfig
    credentials.json client_secret_1.json serviceAccountKey.json .secrets secrets.yml secrets.properties
    prod.tfvars prod.tfvars.json terraform.tfstate .bash_history secrets.dev.yml secrets-prod.json
    app.secrets.toml secret.yaml aws_credentials.csv credentials.prod env.local .dockercfg""".split()  # noqa: SIM905
COPY_FORMATS = ["{}", "{}~", "#{}#", ".{}.swp", "{}.bak", "{}.old.2", "{}_backup", "{} copy", "{} copy 2"]
COPY_FORMATS += ["{} (1)", "{} - Kopie", "{}.2026-01-31", "Copy of {}", "{}.~1~", "a/{}.orig", "{}.txt"]
SECRET_CONTENTS = {
    "pem": make_private_key(),
    "openssh": make_private_key("OPENSSH PRIVATE KEY"),
    "pgp": make_private_key("PGP PRIVATE KEY BLOCK", "Version: 2\n\n"),
    "encrypted": make_private_key(headers="Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n"),
    "concatenated": " +\n".join(f'"{line}\\n"' for line in make_private_key().splitlines()),
    "service account": make_service_account_key(),
    "kubeconfig": "client-key-data: " + base64.b64encode(make_private_key().encode()).decode(),
    "github": f"https://user:{make_token()}@example.invalid",
    "after an escape": f'"first\\n{make_token()}"',
    "aws id": "AKIA" + make_random_text(16, string.ascii_uppercase),
    "aws key": "aws_secret_access_key = " + make_random_text(40),
    "slack": "xoxb" + "-1234-" + make_random_text(24),
    "google": "AIza" + make_random_text(35),
    **{prefix: prefix + make_random_text(48) for prefix in ("sk-", "sk-ant-", "sk_live_", "hf_", "glpat-")},
}


@pytest.mark.parametrize("copy_format", COPY_FORMATS)
def test_copies_of_secret_files_are_secret(copy_format):
    assert [name for name in SECRET_NAMES if not is_secret(copy_format.format(name))] == []


@pytest.mark.parametrize(
    "path",
    ["secrets copy.yml", "credentials (1).json", "site copy.key", ".ssh.bak/work", "secrets/db_password"],
)
def test_variants_are_secret(path):
    assert is_secret(path)


def test_templates_and_source_files_are_not_secret():
    paths = """.env.example .env.local.sample example.env secrets.example.yml terraform.tfvars.example
        id_rsa.pub secrets.py secrets.py.bak credentials.go Credentials.class app.env.ts vite-env.d.ts
        docs/secrets.md secrets/store.go test_rsa.py secret-scan.yml serviceaccount.yaml keys.json
        environment.yml user.keymap user.key_bindings.json .aws-sam/build.toml credentials.schema.json
        bin/env kubeconfig.go secretary.txt .gitignore .git/HEAD"""
    assert list(filter(is_secret, paths.split())) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("kind", SECRET_CONTENTS)
def test_secret_content_is_withheld_until_allowed(project, project_root, kind, encoding):
    (project_root / "notes.txt").write_text(f"é\n{SECRET_CONTENTS[kind]}\n", encoding=encoding)
    (project_root / "link.txt").symlink_to("notes.txt")
    for path in ("notes.txt", "link.txt"):
        with pytest.raises(SecretFileError, match="notes"):
            project.check_readable(path)
    project.allowed_secrets.add("notes.txt")
    project.check_readable("notes.txt")


@pytest.mark.parametrize(
    "text",
    [
        'if line == "-----BEGIN RSA PRIVATE KEY-----":\n    parse(line)',
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n" + make_private_key("CERTIFICATE"),
        "GITHUB_TOKEN=ghp_" + "x" * 36,
        "AKIA" + "IOSFODNN7EXAMPLE",
        "OPENAI_API_KEY=sk-proj-your-key-goes-here-and-is-long-enough",
        "task-" + make_random_text(40),
        'class="sk-folding-cube-with-a-very-long-class-name"',
    ],
)
def test_placeholders_and_parsers_hold_no_secret(text):
    assert not contains_secret(text)
    assert redact_secrets(text) == text


def test_redaction_removes_the_whole_key_and_keeps_the_rest():
    key = make_private_key()
    redacted = redact_secrets(f"before {make_token()} between\n{key}after")
    assert not any(line in redacted for line in (make_token(), *key.splitlines()[1:-1]))
    assert all(word in redacted for word in ("before", "between", "after"))
