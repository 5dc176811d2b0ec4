"""Python loads this at the start of every run. It must work on whichever Python 3 the project uses."""

import os
import sys
from importlib.machinery import SourceFileLoader

HERE = os.path.dirname(os.path.abspath(__file__))
PLOTS = os.environ.get("DESKMATE_PLOTS")
PROJECT, COPY = os.environ.get("DESKMATE_PROJECT"), os.environ.get("DESKMATE_COPY")


def in_copy(path):
    """Without a sandbox, an editable install names the real folder, but the pending code is in the copy."""
    if COPY and path and (path + os.sep).startswith(PROJECT + os.sep) and not path.startswith(COPY):
        return COPY + path[len(PROJECT) :]
    return path


def show_plots_in_chat(pyplot):
    import time

    save = pyplot.Figure.savefig

    def savefig(figure, *args, **kwargs):
        target = str(args[0] if args else kwargs.get("fname"))
        figure.deskmate_saved = target.lower().endswith((".png", ".jpg", ".jpeg"))
        return save(figure, *args, **kwargs)

    def show_figure(figure, *args, **kwargs):
        if not getattr(figure, "deskmate_saved", False):
            figure.savefig(os.path.join(PLOTS, f"plot-{time.time():.6f}.png"), bbox_inches="tight")

    def show(*args, **kwargs):
        for number in pyplot.get_fignums():
            show_figure(pyplot.figure(number))
        if kwargs.get("block") is not False:
            pyplot.close("all")

    savefig.__doc__, savefig.__wrapped__ = save.__doc__, save
    pyplot.Figure.savefig, pyplot.Figure.show, pyplot.show = savefig, show_figure, show


def cache_bytecode(loader, path, *args, write=SourceFileLoader.set_data, **kwargs):
    """For installed packages only. The project's own would outlive a same-size edit in the same second."""
    real = os.path.realpath(path)
    if "site-packages" in real and in_copy(real) == real:
        write(loader, path, *args, **kwargs)


def avoid_forkserver(module):
    """The fork server listens on a Unix socket. spawn has the same semantics, and uses pipes."""
    context = module._default_context
    if context._default_context.get_start_method() == "forkserver":
        context._default_context = context.get_context("spawn")


def listen_on_loopback(module):
    module.default_family = "AF_INET"  # for managers, whose connections are authenticated


AFTER_IMPORT = {"matplotlib.pyplot": show_plots_in_chat} if PLOTS else {}
if os.environ.get("DESKMATE_NO_UNIX_SOCKETS"):
    AFTER_IMPORT["multiprocessing.context"] = avoid_forkserver
    AFTER_IMPORT["multiprocessing.connection"] = listen_on_loopback


class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        patch = AFTER_IMPORT.get(name)
        if not patch and not (COPY and path is None):
            return None
        others = (finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and patch:
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), patch(module))
        elif spec and in_copy(spec.origin) != spec.origin:
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, in_copy(spec.origin))
        return spec


SourceFileLoader.set_data, sys.dont_write_bytecode = cache_bytecode, False
sys.meta_path.insert(0, Finder)
sys.path[:] = [in_copy(folder) for folder in sys.path if os.path.abspath(folder) != HERE]

# The environment may have a file of this name too.
this = sys.modules.pop(__name__)
try:
    import sitecustomize  # noqa: F401
except ImportError:
    sys.modules[__name__] = this
