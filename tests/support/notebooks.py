"""Notebooks in the layouts that different tools save."""

import json

SOURCES = ["name = 'é'\na = 1", "b = 2", "c = 3"]
LAYOUTS = {
    "jupyter": lambda document: json.dumps(document, indent=1, ensure_ascii=False) + "\n",
    "escaped": lambda document: json.dumps(document, indent=2),
    "compact": lambda document: json.dumps(document, separators=(",", ":")),
    "windows": lambda document: "\ufeff" + json.dumps(document, indent="\t").replace("\n", "\r\n"),
}


def make_cell(source, index):
    output = {"name": "stdout", "output_type": "stream", "text": [f"result {index}\n"]}
    lines = [f"{line}\n" for line in source.split("\n")]
    lines[-1] = lines[-1][:-1]
    return {
        "cell_type": "code",
        "execution_count": index + 1,
        "id": f"cell-{index}",
        "metadata": {"source": "a key with the same name"},
        "outputs": [output],
        "source": [line for line in lines if line],
    }


def format_notebook(cells, layout="jupyter"):
    document = {"cells": cells, "metadata": {"title": "Über"}, "nbformat": 4, "nbformat_minor": 5}
    return LAYOUTS[layout](document).encode()


def make_notebook(sources, layout="jupyter"):
    return format_notebook([make_cell(source, index) for index, source in enumerate(sources)], layout)
