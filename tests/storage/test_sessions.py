import pytest

from deskmate.storage.sessions import SessionLockedError, Sessions


@pytest.fixture
def sessions(db):
    return Sessions(db)


def create_session(sessions, project_root, *texts):
    session, head = sessions.create(project_root), None
    for text in texts:
        head = sessions.append(session, head, f'"{text!a}"', text, [{"asked": text}]).id
    return session


def test_list_has_the_projects_used_sessions_latest_first(sessions, project_root, tmp_path):
    first, second = (
        create_session(sessions, project_root, "one\n two", "later"),
        create_session(sessions, project_root, "x" * 200),
    )
    create_session(sessions, project_root)
    create_session(sessions, tmp_path, "elsewhere")
    assert [(info.id, info.title) for info in sessions.list(project_root)] == [
        (second, "x" * 59 + "…"),
        (first, "one two"),
    ]


@pytest.mark.parametrize("query", ["resume", "PARSER brok", '"parser', "parser* (", "first"])
def test_search_finds_words_of_any_message(sessions, project_root, query):
    wanted = create_session(sessions, project_root, "first", "the résumé parser is broken")
    create_session(sessions, project_root, "something else")
    assert [info.id for info in sessions.search(project_root, query)] == [wanted]


@pytest.mark.parametrize("query", ["'; DROP TABLE session; --", "NEAR(", "%", "a OR", "\ud800"])
def test_query_syntax_is_not_interpreted(sessions, project_root, query):
    create_session(sessions, project_root, "hello")
    assert sessions.search(project_root, query) == []


def test_fork_copies_the_branch_and_outlives_its_source(sessions, project_root):
    source = create_session(sessions, project_root, "one", "two", "three")
    fork = sessions.fork(source, sessions.load_messages(source)[1].id)
    sessions.delete(source)
    assert [sessions.load_requests(m.id) for m in sessions.load_messages(fork)] == [
        [{"asked": "one"}],
        [{"asked": "two"}],
    ]
    assert [info.id for info in sessions.search(project_root, "two")] == [fork]


def test_delete_leaves_no_trace_on_disk(sessions, project_root, home):
    sessions.delete(create_session(sessions, project_root, "hello", "zebrafinch password"))
    assert not any(b"zebrafinch" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_session_lock_is_exclusive(sessions, project_root):
    session = create_session(sessions, project_root, "hello")
    with sessions.acquire_lock(session), pytest.raises(SessionLockedError):
        sessions.delete(session)
    sessions.acquire_lock(session).release()
