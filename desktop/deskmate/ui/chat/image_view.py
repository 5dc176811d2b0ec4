"""Chat images, decoded off the UI thread. Formats that can reference other files are rejected."""

import asyncio
import base64
from pathlib import Path

from PySide6.QtCore import QBuffer, QByteArray, QIODevice, QRect, QSize, Qt
from PySide6.QtGui import QGuiApplication, QImage, QImageReader, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractButton, QSizePolicy

from deskmate.errors import DeskmateError
from deskmate.ui import theme
from deskmate.ui.widgets import spawn_task
from deskmate.ui.widgets.dialogs import QuestionDialog, open_dialog

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
_SMOOTH = Qt.TransformationMode.SmoothTransformation
_MAX_SIDE = 1600  # exceeds the input size of vision models


def read_image(source: Path | str) -> QImage:
    """Decode the image in `source`, which is a file path or base64 data."""
    data = QBuffer()
    try:
        data.setData(source.read_bytes() if isinstance(source, Path) else base64.b64decode(source))
    except OSError, ValueError:
        raise DeskmateError("The image could not be read.") from None
    reader = QImageReader(data)
    reader.setAutoTransform(True)
    suffix = f".{bytes(reader.format().data()).decode()}"
    if suffix not in IMAGE_SUFFIXES or (image := reader.read()).isNull():
        raise DeskmateError("This is not a PNG, JPEG, GIF, WebP or BMP image that can be shown.")
    return _downscale_image(image)


def encode_image(image: QImage) -> str:
    data = QByteArray()
    buffer = QBuffer(data)
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    _downscale_image(image).save(buffer, "PNG")  # type: ignore[call-overload]
    return base64.b64encode(data.data()).decode()


def _downscale_image(image: QImage) -> QImage:
    if max(image.width(), image.height()) <= _MAX_SIDE:
        return image
    return image.scaled(_MAX_SIDE, _MAX_SIDE, Qt.AspectRatioMode.KeepAspectRatio, _SMOOTH)


class ImageView(QAbstractButton):
    """An image scaled to the available width. A click opens a larger preview."""

    def __init__(self, source: Path | str, name: str = "Image", max_height: int = 360) -> None:
        super().__init__()
        self.image = self._scaled = QImage()
        self.error = ""
        self._source, self._max_height = source, max_height
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(theme.XL)
        self.clicked.connect(lambda: spawn_task(self._open_preview()))
        spawn_task(self._load_image(), self)

    async def _load_image(self) -> None:
        try:
            self.image = await asyncio.to_thread(read_image, self._source)
        except DeskmateError as error:
            self.error = f"{self.accessibleName()}: {error}"
        self._rescale_image()

    async def _open_preview(self) -> None:
        if not self.image.isNull():
            image, bounds = self.image, self.screen().availableSize() * 0.7
            preview = ImageView(self._source, self.accessibleName(), bounds.height())
            preview.setEnabled(False)
            preview.setMinimumSize(_fit_size(image.size(), bounds))
            dialog = QuestionDialog(self.window(), self.accessibleName(), preview, "Copy image", "primary")
            if await open_dialog(dialog):
                QGuiApplication.clipboard().setImage(image)

    def _rescale_image(self) -> None:
        if not self.image.isNull():
            size = _fit_size(self.image.size(), QSize(self.width(), self._max_height))
            ratio = self.devicePixelRatio()
            if size * ratio != self._scaled.size():
                self._scaled = self.image.scaled(size * ratio, mode=_SMOOTH)
                self._scaled.setDevicePixelRatio(ratio)
            self.setFixedHeight(size.height())
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._rescale_image()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self.image.isNull():
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, self.error)
                return
            area = QRect(self.rect().topLeft(), self._scaled.deviceIndependentSize().toSize())
            painter.fillRect(area, Qt.GlobalColor.white)  # plots assume a white background
            painter.drawImage(0, 0, self._scaled)
            painter.setPen(theme.get_colors().accent if self.hasFocus() else theme.get_colors().border)
            painter.drawRect(area.adjusted(0, 0, -1, -1))


def _fit_size(size: QSize, bounds: QSize) -> QSize:
    return size.scaled(size.boundedTo(bounds), Qt.AspectRatioMode.KeepAspectRatio).expandedTo(QSize(1, 1))
