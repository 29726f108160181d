import base64
import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from gad_yolo.cameras.config import read_cameras
from gad_yolo.core.limits import Limits
from tests.support import FRAME, FRAME_PATH, free_port, tool
from tests.support.cameras import moving, write_video
from tests.support.fakes import spec
from tests.support.server import Server

KEY = "page-key"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    write_video(folder / "clip.mp4", (moving(index, (640, 360)) for index in range(14)))
    down = f"rtsp://127.0.0.1:{free_port()}/a"
    listed = f"[{{id: 1, url: clip.mp4, fps: 2}}, {{id: down, url: '{down}'}}, {{id: posts}}]"
    (folder / "cameras.yaml").write_text(f"cameras: {listed}")
    with Server("--cameras", folder / "cameras.yaml", key=KEY) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def page(browser, site, request):
    """Logged in by keyboard. $SCREENSHOTS names a folder for a picture of each test's end."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, urls, errors = context.new_page(), [], []
    page.on("request", lambda sent: urls.append(sent.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(site.url)
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(KEY)
    page.keyboard.press("Enter")
    expect(page.locator("#model")).to_contain_text("traffic-t")
    yield page
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{request.node.name}.png", full_page=True)
    context.close()
    assert not errors
    assert [
        url for url in urls if not url.startswith((site.url, "data:", "blob:")) or KEY in url
    ] == []


def drop(page, data, name):
    script = """([text, name]) => {
        const dataTransfer = new DataTransfer();
        const bytes = Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
        dataTransfer.items.add(new File([bytes], name));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    page.evaluate(script, [base64.b64encode(data).decode(), name])


def test_a_dropped_image_shows_its_boxes(page, site):
    summary = page.locator("#summary")
    drop(page, b"<html>", "<img src=x onerror=alert(1)>.jpg")
    expect(summary).to_contain_text("<img src=x onerror=alert(1)>.jpg: not an image")
    drop(page, FRAME, "road.jpg")
    for threshold in ("0.7", "0.3"):
        page.get_by_label("Threshold").fill(threshold)
        cars = len(site.boxes(classes="car", confidence=threshold))
        expect(summary).to_contain_text(re.compile(rf"car: {cars}\b"))
    page.get_by_label("car", exact=True).press("Space")
    expect(summary).not_to_contain_text("car:")
    page.get_by_label("car", exact=True).press("Space")
    expect(page.locator("#latency")).to_contain_text("ms")


def test_cameras_on_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 1400})
    page.locator("#file").set_input_files(FRAME_PATH)
    expect(page.locator(".state")).to_have_text(["live", "offline", "connecting"])
    page.locator(".camera").first.scroll_into_view_if_needed()
    expect(page.locator(".counts").first).to_contain_text("car: ")
    expect(page.locator(".cause").nth(1)).to_contain_text("refused")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_drawn_region_is_valid_yaml(page, tmp_path):
    page.locator(".camera button").first.click()
    canvas = page.locator("#editor-picture")
    size = canvas.bounding_box()
    for x, y in [(0.1, 0.9), (0.25, 0.1), (0.6, 0.9), (0.9, 0.9)]:
        canvas.click(position={"x": x * size["width"], "y": y * size["height"]})
    page.get_by_text("Undo").click()
    page.get_by_text("Add an ignored area").press("Enter")
    for key in ["Enter", "Shift+ArrowLeft", "Enter", "Shift+ArrowUp", "Enter"]:
        page.keyboard.press(key)
    page.get_by_text("Copy YAML").click()
    expect(page.locator("#editor-status")).to_have_text("Copied")
    (path := tmp_path / "cameras.yaml").write_text(
        "cameras:\n" + page.evaluate("navigator.clipboard.readText()")
    )
    (camera,) = read_cameras(path, spec(), Limits())
    assert camera.id == "1"
    assert sum(camera.region, ()) == pytest.approx((0.1, 0.9, 0.25, 0.1, 0.6, 0.9), abs=0.01)
    assert sum(camera.ignore[0], ()) == pytest.approx((0.9, 0.9, 0.8, 0.9, 0.8, 0.8), abs=0.01)


def test_the_docs_work_offline_and_with_the_key(page):
    page.get_by_text("API docs").click()
    page.get_by_text("/models", exact=True).click()
    page.get_by_text("Try it out").click()
    page.get_by_text("Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("traffic-t")
