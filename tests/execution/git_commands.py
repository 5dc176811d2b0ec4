import subprocess


def run_git(directory, *arguments):
    options = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "protocol.file.allow=always",
    ]
    return subprocess.check_output(["git", *options, *arguments], cwd=directory, text=True).strip()


def commit_all(directory, message="First"):
    run_git(directory, "init", "-q")
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-qm", message)
