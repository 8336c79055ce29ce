import io
import shutil
import zipfile
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pytest
import trimesh
from PIL import Image
from support.offset_model import offset_model
from support.toy_head import toy_head

import gmapkit
from gmapkit.data.schema import Categorical, Numeric, Schema

viser = pytest.importorskip("viser")
MARKUP = "<img src=x onerror=document.title=7>"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    toy, file = toy_head(), tmp_path_factory.mktemp("view") / f"{MARKUP}.ply"
    gmapkit.write_mesh(replace(toy.face, colors=np.full((7440, 3), (0, 0, 255), "u1")), file)
    values = ("neutral", "smile", "mouth_stretch", f"{MARKUP} shut")
    schema = Schema([Categorical("expression", values), Numeric("age", 20, 70)])
    with gmapkit.view(file, offset_model(toy.face, schema, toy.offsets), port=18_431) as page:
        yield page


def test_only_this_machines_own_page_may_connect(page):
    from websockets import InvalidStatus
    from websockets.sync.client import connect

    assert page.server.get_host() == urlsplit(page.url).hostname == "127.0.0.1"
    address, protocols = page.url.replace("http", "ws"), [f"viser-v{viser.__version__}"]
    with connect(
        address, origin=page.url, subprotocols=protocols, proxy=None, max_size=None
    ) as own:
        assert own.recv(10)
    with pytest.raises(InvalidStatus, match="403"):
        connect(address, origin="http://site.invalid", subprotocols=protocols, proxy=None)


def test_a_slider_edits_the_head_in_a_browser(page, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    flags = ["--disable-background-networking", "--enable-unsafe-swiftshader"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        tab = browser.new_page(viewport={"width": 700, "height": 400})
        tab.set_default_timeout(120_000)
        tab.goto(page.url)
        tab.get_by_text(f"{MARKUP} shut").wait_for()
        boxes = tab.locator("input").evaluate_all("boxes => boxes.map(box => box.value)")
        assert f"{MARKUP}.ply" in boxes
        assert (tab.locator("img[src=x]").count(), tab.title() == "7") == (0, False)

        picture = tab.locator("img[src^=blob]")
        before = picture.get_attribute("src")
        row = tab.get_by_text("smile", exact=True).locator("xpath=ancestor::*[.//input][1]")
        row.locator("input:not([type=hidden])").fill("0.5", force=True)
        playwright.expect(picture).not_to_have_attribute("src", before, timeout=120_000)
        with tab.expect_download() as download:
            tab.get_by_text("Download").dispatch_event("click")
        download.value.save_as(tmp_path / "result.ply")
    moved = gmapkit.read_mesh(tmp_path / "result.ply").vertices - toy_head().face.vertices
    assert np.allclose(moved, toy_head().offsets[1] / 2, atol=1e-3)


def test_a_download_opens_with_its_texture(page, tmp_path):
    toy, file = toy_head(), tmp_path / "my.head.obj"
    gmapkit.write_mesh(toy.face.with_layout(np.zeros((7440, 2))), file)
    file.write_text("mtllib a.mtl\nusemtl skin\n" + file.read_text())
    (tmp_path / "a.mtl").write_text("newmtl skin\nmap_Kd a.png\n")
    Image.new("RGB", (2, 2), (9, 99, 199)).save(tmp_path / "a.png")
    with gmapkit.view(file, page.session.model, port=18_441) as textured:
        name, data = textured.result({"expression": "smile"})
    assert name == "my.head_edited.zip"
    zipfile.ZipFile(io.BytesIO(data)).extractall(tmp_path / "out")
    result = trimesh.load(tmp_path / "out" / "my.head_edited.obj")
    assert result.visual.material.image.getpixel((0, 0)) == (9, 99, 199)


def test_what_cannot_be_shown_is_refused():
    with pytest.raises(gmapkit.InputError, match="point cloud"):
        gmapkit.view(gmapkit.Mesh(toy_head().face.vertices))
    with pytest.raises(gmapkit.InputError, match="port"):
        gmapkit.view(toy_head().face, port=-1)
