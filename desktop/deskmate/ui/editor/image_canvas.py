"""The page that displays an image file."""

from PySide6.QtCore import QPoint, QRect, QSize, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from deskmate.ui import theme


class ImageCanvas(QWidget):
    """A centered image, scaled down to fit."""

    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self.setAccessibleName("Picture")

    def set_image(self, image: QImage) -> None:
        self.image = image
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        bounds = (self.size() - QSize(2 * theme.L, 2 * theme.L)).boundedTo(self.image.size())
        target = QRect(QPoint(), self.image.size().scaled(bounds, Qt.AspectRatioMode.KeepAspectRatio))
        target.moveCenter(self.rect().center())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(target, self.image)
