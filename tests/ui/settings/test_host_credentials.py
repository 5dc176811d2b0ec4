from PySide6.QtWidgets import QLineEdit

from tests.support.fake_ollama import FakeOllama
from tests.support.waiting import wait_until
from tests.ui.settings.test_model_manager import get_label_text, open_manager, wait_for_dialog


async def test_the_manager_uses_credentials_without_displaying_them(services):
    manager = await open_manager(services)
    with FakeOllama() as proxy:
        proxy.authorization = "Bearer s3cret"
        proxy.models.pop("test")
        manager.host_button.click()
        question = await wait_for_dialog(manager)
        question.findChild(QLineEdit).setText(proxy.url.replace("://", "://:s3cret@"))
        question.accept()
        await wait_until(lambda: proxy.url in manager.status.text())
        assert services.model.info.name == "tiny"
        assert "s3cret" not in get_label_text(manager)
