"""The form for one model's options."""

from collections.abc import Mapping

from PySide6.QtWidgets import QComboBox, QFormLayout, QWidget

from deskmate.llm.chat import ChatModel, ModelOptions
from deskmate.ui import theme
from deskmate.ui.widgets import make_label

_CONTEXT_SIZES = [2**power for power in range(12, 19)]
_THINKING_LIMITS = [2**power for power in range(8, 15)]


class OptionsForm(QWidget):
    """`automatic` is the model without options, which supplies the default values shown."""

    def __init__(self, automatic: ChatModel, options: ModelOptions) -> None:
        super().__init__()
        info = automatic.info
        candidates = sorted({*_CONTEXT_SIZES, options.num_ctx or _CONTEXT_SIZES[0]})
        sizes = {f"{size:,} tokens": size for size in candidates if size <= (info.context_length or size)}
        default_size = f"{automatic.num_ctx:,} tokens" if automatic.num_ctx else "the server's"
        self.context = _make_choice(default_size, sizes, options.num_ctx)
        levels = {level.capitalize(): level for level in info.profile.think_levels}
        self.think = _make_choice("on", levels or {"Off": False}, options.think)
        limits = {f"{limit:,} tokens per step": limit for limit in _THINKING_LIMITS} | {"No limit": 0}
        default_limit = f"{automatic.get_thinking_limit():,} tokens per step"
        if not automatic.num_ctx:
            default_limit = "by the context size"
        self.thinking_limit = _make_choice(default_limit, limits, options.thinking_limit)
        temperatures = {str(value): value for value in (0.0, 0.2, 0.5, 0.8, 1.0)}
        self.temperature = _make_choice("the model's own", temperatures, options.temperature)
        native = {"Native: the model calls tools": "native"} if "tools" in info.capabilities else {}
        dialects = native | {"Guided: Deskmate asks step by step": "guided"}
        self.dialect = _make_choice(automatic.dialect, dialects, options.dialect)

        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setSpacing(theme.S)
        form.addRow("&Context", self.context)
        form.addRow("", make_label("A larger context holds more code, and takes more memory.", "caption"))
        form.addRow("&Dialect", self.dialect)
        form.addRow("&Thinking", self.think)
        form.addRow("Thinking &limit", self.thinking_limit)
        form.addRow("Te&mperature", self.temperature)
        form.setRowVisible(self.think, "thinking" in info.capabilities)

    def get_options(self) -> ModelOptions:
        boxes = self.context, self.think, self.temperature, self.dialect, self.thinking_limit
        return ModelOptions(*(box.currentData() for box in boxes))


def _make_choice(automatic: str, choices: Mapping[str, object], current: object) -> QComboBox:
    box = QComboBox()
    for text, value in {f"Automatic ({automatic})": None, **choices}.items():
        box.addItem(text, value)
        if value == current:
            box.setCurrentIndex(box.count() - 1)
    return box
