import subprocess
import sys
from types import SimpleNamespace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QFileDialog, QLabel, QLineEdit

from deskmate.agent.session.services import ProjectServices
from deskmate.llm.setup import private_copy
from deskmate.llm.setup.progress import Progress
from deskmate.ui.settings.model_manager import ModelManager
from deskmate.ui.settings.model_options import OptionsForm
from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.support.fake_hub import make_gguf_model, make_safetensors_model
from tests.support.fake_ollama import FakeOllama, Reply
from tests.support.setup_fixtures import hub, no_ollama
from tests.support.waiting import wait_until

__all__ = ["hub", "no_ollama"]


async def open_manager(services):
    manager = ModelManager(services)
    manager.open()
    await wait_until(lambda: manager.cards)
    return manager


@pytest.fixture
async def manager(services):
    return await open_manager(services)


@pytest.fixture
async def new_services(no_ollama, project, db):
    services = ProjectServices(project, db)
    yield services
    await services.aclose()


def find_button(manager, name, start):
    card = next(card for card in manager.cards if card.name == name)
    buttons = card.findChildren(QAbstractButton)
    return next(each for each in buttons if (each.text() or each.accessibleName()).startswith(start))


def get_label_text(widget):
    return " | ".join(label.text() for label in widget.findChildren(QLabel))


async def wait_for_dialog(manager, kind=QuestionDialog):
    def list_dialogs():
        return [dialog for dialog in manager.findChildren(kind) if dialog.isVisible()]

    await wait_until(list_dialogs)
    return list_dialogs()[0]


def add_model(manager, qtbot, text):
    qtbot.keyClicks(manager.name_field, text)
    qtbot.keyClick(manager.name_field, Qt.Key.Key_Return)


async def test_one_click_installs_ollama_and_selects_a_model(new_services, no_ollama):
    manager = await open_manager(new_services)
    assert "not installed" in manager.banner.label.text()
    assert manager.cards[0].name == "qwen3.5:9b"
    assert no_ollama == []
    find_button(manager, "qwen3.5:9b", "Download 6.6 GB").click()
    await wait_until(lambda: not manager.isVisible(), 30)
    assert new_services.model.info.name == new_services.settings.get("model") == "qwen3.5:9b"


async def test_without_the_extra_only_the_installer_is_offered(new_services, monkeypatch):
    monkeypatch.setattr(private_copy, "get_install_problem", lambda: "It needs the extra.")
    manager = await open_manager(new_services)
    assert manager.installer_button.isVisible()
    assert not manager.private_button.isVisible()
    assert not find_button(manager, "qwen3.5:9b", "Download").isEnabled()


async def test_models_show_size_abilities_and_fit_and_can_be_chosen(services, fake_ollama):
    fake_ollama.add_model("<b>huge</b>", size=10**13, capabilities=["completion", "vision"])
    manager = await open_manager(services)
    assert all(word in get_label_text(manager.cards[0]) for word in ("500 MB", "tools", "Fits", "In use"))
    assert all(word in get_label_text(manager.cards[2]) for word in ("<b>huge</b>", "images", "Too large"))
    find_button(manager, "tiny", "Use").click()
    await wait_until(lambda: not manager.isVisible())
    assert services.model.info.name == "tiny"


async def test_a_typed_tag_is_measured_confirmed_cancelled_and_resumed(manager, fake_ollama, qtbot):
    fake_ollama.library["new"], fake_ollama.hold_pulls = 8_000_000, True
    add_model(manager, qtbot, "new")
    question = await wait_for_dialog(manager)
    assert "8 MB" in get_label_text(question)
    question.accept()
    await wait_until(lambda: manager.job.step.text() == "Downloading: 4 MB of 8 MB")
    manager.job.cancel_button.click()
    await wait_until(lambda: fake_ollama.disconnects == 2)
    fake_ollama.hold_pulls = False
    manager.job.resume_button.click()
    (await wait_for_dialog(manager)).accept()
    await wait_until(lambda: "new is ready" in manager.job.outcome.label.text())
    assert find_button(manager, "new", "Use")


async def test_a_download_continues_while_the_dialog_is_closed(manager, fake_ollama):
    fake_ollama.library["qwen3.5:4b"], fake_ollama.hold_pulls = 1000, True
    find_button(manager, "qwen3.5:4b", "Download").click()
    await wait_until(lambda: manager.job.bar.value() == 500)
    manager.reject()
    fake_ollama.release_replies()
    await wait_until(lambda: "is ready" in manager.job.outcome.label.text())


async def test_an_unknown_tag_is_explained_and_stays_in_the_field(manager, qtbot):
    add_model(manager, qtbot, "nope:1b")
    await wait_until(lambda: "has no model nope:1b" in manager.job.outcome.label.text())
    assert manager.name_field.text() == "nope:1b"
    assert manager.isVisible()


async def test_a_file_is_imported(manager, fake_ollama, tmp_path):
    (tmp_path / "mine.gguf").write_bytes(make_gguf_model())
    next(each for each in manager.findChildren(QAbstractButton) if "GGUF" in each.text()).click()
    picker = await wait_for_dialog(manager, QFileDialog)
    picker.findChild(QLineEdit).setText(str(tmp_path / "mine.gguf"))
    picker.accept()
    await wait_until(lambda: "guided dialect" in manager.job.outcome.label.text())
    assert "mine" in fake_ollama.models


async def test_removing_the_current_model_asks_and_selects_another(manager, services, fake_ollama):
    find_button(manager, "test", "Remove").click()
    question = await wait_for_dialog(manager)
    assert "test" in fake_ollama.models
    question.accept()
    await wait_until(lambda: manager.cards[0].name == "tiny")
    assert services.model.info.name == "tiny"


async def test_options_take_effect_immediately(manager, services):
    find_button(manager, "test", "Options").click()
    question = await wait_for_dialog(manager)
    form = question.findChild(OptionsForm)
    form.context.setCurrentText("4,096 tokens")
    form.dialect.setCurrentIndex(2)
    changes = []
    manager.changed.connect(lambda: changes.append((services.model.num_ctx, services.dialect)))
    question.accept()
    await wait_until(lambda: changes)
    assert changes == [(4096, "guided")]


async def test_the_host_can_be_changed(manager, services):
    with FakeOllama() as other:
        other.models.pop("test")
        manager.host_button.click()
        question = await wait_for_dialog(manager)
        question.findChild(QLineEdit).setText(other.url)
        question.accept()
        await wait_until(lambda: other.url in manager.status.text())
        assert (services.settings.get("host"), services.model.info.name) == (other.url, "tiny")


async def test_a_remote_host_needs_confirmation(manager, services, fake_ollama):
    manager.host_button.click()
    question = await wait_for_dialog(manager)
    question.findChild(QLineEdit).setText("box.invalid")
    question.accept()
    warning = await wait_for_dialog(manager)
    assert "will be sent to http://box.invalid:11434" in get_label_text(warning)
    warning.reject()
    assert services.provider.url == fake_ollama.url


def test_importing_the_manager_loads_no_slow_library():
    slow_modules = {"httpx", "httpx2", "huggingface_hub", "rattler"}
    program = (
        f"import sys, deskmate.ui.settings.model_manager; sys.exit(bool({slow_modules} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


async def test_the_time_estimate_uses_the_rate_since_resuming(manager, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("deskmate.ui.settings.job_panel.time", clock)
    texts = []
    for now, done in (0, 0), (1, 500), (2, 501), (11, 510):  # noqa: B007
        manager.job.show_progress(Progress("Downloading", done * 10**6, 10**9))
        texts.append(manager.job.step.text())
    assert texts[2:] == ["Downloading: 501 MB of 1 GB", "Downloading: 510 MB of 1 GB, about 8 min left"]


@pytest.mark.parametrize(
    ("error", "expected"), [("412: ", "needs a newer Ollama"), ("no such host", "Check the network")]
)
async def test_failed_suggestion_offers_a_source_that_works(manager, fake_ollama, hub, error, expected):
    name = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    hub.repositories[name] = make_safetensors_model()
    fake_ollama.overrides["/api/pull"] = Reply(raw=[f'{{"error": "pull model manifest: {error}"}}'])
    find_button(manager, "qwen3.5:4b", "Download").click()
    question = await wait_for_dialog(manager)
    assert expected in get_label_text(question)
    assert f"Download {name}?" in get_label_text(question)
    question.reject()
    await wait_until(lambda: not manager.job.busy)
    assert hub.downloads == []
    find_button(manager, "qwen3.5:4b", "Download").click()
    (await wait_for_dialog(manager)).accept()
    await wait_until(lambda: f"{name} is ready" in manager.job.outcome.label.text())
