"""What all pictures share: axes to draw on, labels that stay text, and saving."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from gprjax.core.errors import InputError
from gprjax.io.files import PathLike, replacing


def literal(text: object) -> str:
    """A user's name as matplotlib shows it unchanged: no mathematics, and not hidden from a legend."""
    shown = str(text).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def axes_or_new(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # slow to import, and commands do without it

    return pyplot.subplots(layout="constrained")[1]


def check_picture_path(path: PathLike) -> None:
    """Refuse a name whose suffix is no picture format."""
    if Path(path).suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"Cannot tell a picture format from the name {path}. End it in .png, .svg or .pdf.")


@contextmanager
def figure_file(path: PathLike, size: tuple[float, float] = (6.4, 4.8)) -> Iterator[Figure]:
    """A figure of `size` inches that needs no display, and is saved to `path` when the block succeeds."""
    check_picture_path(path)
    figure = Figure(figsize=size, layout="constrained")
    yield figure
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def panels(figure: Figure, count: int) -> Iterator[tuple[Axes, Axes]]:
    """`count` pairs of axes, for a fit above its residuals. The figure is sized to suit."""
    across, down = min(count, 3), -(-count // 3)
    figure.set_size_inches(1.2 + 5 * across, 5.6 * down)
    cells = figure.add_gridspec(2 * down, across, height_ratios=[3, 1] * down)
    for place in range(count):
        row, column = divmod(place, across)
        top = figure.add_subplot(cells[2 * row, column])
        yield top, figure.add_subplot(cells[2 * row + 1, column], sharex=top)
        top.set_xlabel("")
        top.tick_params(labelbottom=False)
