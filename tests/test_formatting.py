import pytest

from deskmate.formatting import format_size


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (0, "0 bytes"),
        (1, "1 byte"),
        (999, "999 bytes"),
        (1000, "1 kB"),
        (1536, "1.5 kB"),
        (999_999, "1 MB"),
        (50 * 10**6, "50 MB"),
        (6.64e9, "6.6 GB"),
        (2e12, "2,000 GB"),
    ],
)
def test_format_size_selects_the_unit(size, text):
    assert format_size(size) == text
