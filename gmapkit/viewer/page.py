"""The page itself, which viser serves.

Names from files go only into labels and text boxes. viser's Markdown and HTML would run them.
"""

import contextlib
import io
import re
import shutil
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.spatial.transform import Rotation

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.face.units import UNITS
from gmapkit.mesh.io import glb, read_mesh, write_mesh
from gmapkit.mesh.io.files import appearance, encoded
from gmapkit.mesh.io.gltf import Gltf
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.threads import one_blas_thread
from gmapkit.models.contents import Contents
from gmapkit.models.model import load_model
from gmapkit.models.translation.placement import Handling
from gmapkit.viewer.controls import Controls
from gmapkit.viewer.session import Session

LOOPBACK = "127.0.0.1"
OWN_ORIGINS = re.compile(r"http://(127\.0\.0\.1|localhost)(:\d+)?")
UNIT_MM, APART = 200.0, 1.4  # the scene's unit, and how many of them lie between the two heads
CLAY = (225, 195, 175)
SETTLING_S = 0.25


class Page:
    """A running server. `url` is its address, and `close` or the end of a `with` block stops it."""

    def __init__(self, session: Session, shown: Mesh, file_name: str, port: int) -> None:
        self.session, self._shown, self._file_name = session, shown, Path(file_name)
        self._vertices = session.mesh.vertices
        self._changed, self._closed = threading.Event(), threading.Event()
        self.server = server = _server(port)
        self.url = f"http://{LOOPBACK}:{server.get_port()}"
        server.gui.configure_theme(show_logo=False, show_share_button=False)
        server.gui.main_panel.dock_right()
        server.scene.set_up_direction("+y")
        server.initial_camera.fov = np.radians(28)  # a wide lens would turn the two heads apart
        server.initial_camera.position, server.initial_camera.look_at = (
            (0, 0.1, 4.5),
            (0, 0.1, -0.3),
        )

        self._original, self._edited = _Head(self, "/original"), _Head(self, "/edited")
        server.gui.add_text("File", file_name, disabled=True)
        for note in session.notes:
            server.gui.add_text("Note", note[0].upper() + note[1:], multiline=True, disabled=True)
        self._map = server.gui.add_image(session.edit({})[1], label="The map, and its movement")
        compare = server.gui.add_checkbox("Show original", True)
        compare.on_update(lambda _: self._arrange(compare.value))
        server.gui.add_button("Download").on_click(self._download)
        self.controls = Controls(server.gui, session.model.schema, session.seen, self._changed.set)
        self._arrange(True)
        self._worker = threading.Thread(target=self._follow_controls, daemon=True)
        self._worker.start()

    def __enter__(self) -> "Page":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        """Serve until `close` is called, or the user presses Ctrl+C."""
        with contextlib.suppress(KeyboardInterrupt):
            while not self._closed.wait(0.5):
                pass

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._changed.set()
            self._worker.join()
            with contextlib.redirect_stdout(io.StringIO()):
                self.server.stop()

    def show(self, to: dict[str, Any]) -> None:
        """One frame: edit the head, and send it and its map to the browsers."""
        self._vertices, self._map.image = self.session.edit(to)
        self._edited.move(self._vertices)
        self.server.flush()

    def textured(self, vertices: np.ndarray) -> bytes | None:
        """The head as a GLB file, if that shows more than clay does."""
        gltf = Gltf.parse(encoded(self._shown.with_vertices(vertices), ".glb"))
        gltf.json.pop("animations", None)  # viser would play them all at once
        for image in gltf.json.get("images", ()):
            if not image.get("uri", "data:").startswith("data:"):  # the browser would fetch it
                image["uri"] = "data:,"
        is_file = self._shown.document is not None and self._shown.document.suffix == ".glb"
        return gltf.to_bytes() if is_file or self._shown.colors is not None else None

    def result(self, to: dict[str, Any]) -> tuple[str, bytes]:
        """The edited file's name and contents: a zip file, if its materials lie beside it."""
        mesh = self.session.mesh.with_vertices(self.session.edit(to)[0])
        with TemporaryDirectory() as temporary:
            folder = Path(temporary, f"{self._file_name.stem}_edited")
            file = folder / (folder.name + self._file_name.suffix)
            write_mesh(mesh, file)
            if len(list(folder.iterdir())) > 1:
                file = Path(shutil.make_archive(str(folder), "zip", folder))
            return file.name, file.read_bytes()

    def _follow_controls(self) -> None:
        """Draw only the latest setting, however many arrive during one frame."""
        settled = True
        with one_blas_thread():
            while not self._closed.is_set():
                if self._changed.wait(None if settled else SETTLING_S):
                    self._changed.clear()
                    self.show(self.controls.attributes())
                    settled = False
                else:
                    settled = self._edited.settle(self._vertices)

    def _arrange(self, compare: bool) -> None:
        self._original.frame.visible = compare
        self._original.frame.position = (-APART / 2, 0, 0)
        self._edited.frame.position = (compare * APART / 2, 0, 0)

    def _download(self, event: Any) -> None:
        name, data = self.result(self.controls.attributes())
        event.client.send_file_download(name, data, save_immediately=True)


class _Head:
    """viser moves only an untextured mesh without a flicker. So the texture returns at rest."""

    def __init__(self, page: Page, name: str) -> None:
        self._page, scene = page, page.server.scene
        mesh, upright = page.session.mesh, page.session.upright
        self.frame = scene.add_frame(name, show_axes=False)
        self._clay = scene.add_mesh_simple(
            f"{name}/clay",
            self._in_scene(mesh.vertices),
            mesh.faces,
            color=CLAY,
            side="double",
            cast_shadow=False,
            receive_shadow=False,
        )
        self._glb = None
        if data := page.textured(mesh.vertices):
            self._glb = scene.add_glb(
                f"{name}/textured",
                data,
                scale=float(upright.scale) / UNIT_MM,
                wxyz=np.roll(Rotation.from_matrix(upright.rotation).as_quat(), 1),
                position=upright.translation / UNIT_MM,
                cast_shadow=False,
                receive_shadow=False,
            )
            self._clay.visible = False

    def move(self, vertices: np.ndarray) -> None:
        with self._page.server.atomic():
            self._clay.vertices, self._clay.visible = self._in_scene(vertices), True
            if self._glb:
                self._glb.visible = False

    def settle(self, vertices: np.ndarray) -> bool:
        """Show the texture again, and on the next call remove the clay. True once that is done."""
        if self._glb and not self._glb.visible:
            self._glb.glb_data, self._glb.visible = self._page.textured(vertices), True
            return False
        self._clay.visible = not self._glb
        return True

    def _in_scene(self, vertices: np.ndarray) -> np.ndarray:
        return (self._page.session.upright.apply(vertices) / UNIT_MM).astype(np.float32)


def view(
    mesh: Mesh | PathLike,
    model: Contents | None = None,
    *,
    port: int = 8080,
    units: str | None = None,
    landmarks: Any = None,
    rigid: Sequence[str] = (),
    follow: Sequence[str] = (),
) -> Page:
    """Serve a page that edits `mesh`, to this machine alone, on the first free port from `port`."""
    _viser()
    if not 1 <= port <= 65_000:
        raise InputError(f"The port must lie between 1 and 65,000, not {port}.")
    if isinstance(mesh, Mesh):
        name = f"head{mesh.document.suffix if mesh.document else '.ply'}"
    else:
        name, mesh = Path(mesh).name, read_mesh(mesh)
    if not len(mesh.faces):
        raise InputError("It is a point cloud, which has no surface to show. Mesh it first.")
    session = Session(model or load_model(), mesh, units, landmarks, Handling(rigid, follow))
    shown = replace(mesh, millimetres_per_unit=UNITS["m"])  # the page scales it itself
    if (
        mesh.document
        and mesh.document.suffix != ".glb"
        and (look := appearance(mesh, session.notes))
    ):
        shown = glb.read(glb.encode(mesh, look))
    return Page(session, shown, name, port)


def _viser() -> Any:
    try:
        import viser
    except ImportError as error:
        raise InputError('The viewer needs viser: pip install ".[view]" in the clone.') from error
    return viser


def _server(port: int) -> Any:
    from websockets.asyncio import server as sockets

    # viser checks no origin, so any site that is open in the browser could read the head.
    guarded = partial(sockets.serve, origins=[OWN_ORIGINS])
    with patch.object(sockets, "serve", guarded), contextlib.redirect_stdout(io.StringIO()):
        server = _viser().ViserServer(LOOPBACK, port, label="gmapkit", verbose=False)
    # Any browser could otherwise have viser publish the page through a tunnel.
    server.request_share_url = lambda *_, **__: None
    return server
