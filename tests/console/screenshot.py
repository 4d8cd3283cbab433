"""Makes the README's picture from drawn fruit: python -m tests.console.screenshot

The pages use the font Inter where it is installed, and the picture in the repository was made with it.
"""

import io
import os
import random
import shutil
import tempfile
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from playwright.sync_api import expect

from cvsdk import Annotation, Box, Project, Sample
from cvsdk.console.serving import serving
from cvsdk.web.access import Access
from tests.conftest import ROOT
from tests.console.browser import chromium
from tests.console.user import User
from tests.support import scenes

TARGET = ROOT / "docs" / "console.webp"
SIZE = (960, 720)
# Colour, and width over height.
FRUIT = {
    "apple": ((222, 48, 52), 1.05),
    "lime": ((120, 190, 50), 1.2),
    "plum": ((104, 58, 158), 0.88),
    "quince": ((250, 200, 50), 0.95),
}
CLOTHS = [(244, 232, 214), (214, 230, 238), (240, 222, 222), (222, 234, 220), (230, 226, 242), (238, 236, 230)]
PLACES = [(0.27, 0.3), (0.73, 0.3), (0.27, 0.73), (0.73, 0.73)]


def cloth(rng):
    x, y = np.meshgrid(*(np.arange(side) + rng.randrange(200) for side in SIZE))
    checks = (x // 90 % 2 + y // 90 % 2 * rng.randint(0, 1)) * 0.022
    return Image.fromarray((np.array(rng.choice(CLOTHS)) * (1.02 - checks[..., None])).clip(0, 255).astype(np.uint8))


def ball(colour, size):
    """A sphere that is lit from the upper left."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, side) for side in size))
    inside = 1 - x**2 - y**2
    light = (0.8 * np.sqrt(inside.clip(0)) - 0.35 * x - 0.48 * y).clip(0)
    rgb = np.array(colour) * (0.6 + 0.45 * light[..., None]) + 110 * light[..., None] ** 40
    return Image.fromarray(np.dstack([rgb, inside * 64 * 255]).clip(0, 255).astype(np.uint8))


def still_life(number):
    rng = random.Random(number)
    picture, truth = cloth(rng), []
    for across, down in rng.sample(PLACES, rng.choice([1, 2, 2, 3, 3])):
        label = rng.choice(list(FRUIT))
        colour, aspect = FRUIT[label]
        height = rng.randint(210, 270)
        width = round(aspect * height)
        left = round(across * SIZE[0] - width / 2) + rng.randint(-50, 50)
        top = round(down * SIZE[1] - height / 2) + rng.randint(-18, 18)
        shadow = Image.new("L", SIZE)
        ImageDraw.Draw(shadow).ellipse((left + 25, top + 40, left + width + 15, top + height + 22), 70)
        picture.paste((60, 50, 60), mask=shadow.filter(ImageFilter.GaussianBlur(16)))
        picture.paste(body := ball(colour, (width, height)), (left, top), body)
        if label != "lime":
            pen, middle = ImageDraw.Draw(picture), left + width // 2
            pen.ellipse((middle + 6, top - 2, middle + 78, top + 28), (66, 140, 72))
            pen.line((middle - 2, top + 34, middle + 8, top - 4), (96, 64, 40), 9)
        truth.append(Annotation(label, Box.from_pixels(left - 6, top - 8, left + width + 6, top + height + 6, SIZE)))
    return Sample(scenes.encode(picture, quality=92), truth, f"bowl-{number:03}.jpg")


def main():
    samples = [still_life(number) for number in range(72)]
    project = Project.create("Fruit bowl", task="detection")
    project.upload(replace(sample, annotations=None) if at % 6 == 3 else sample for at, sample in enumerate(samples))
    project.train("tiny")
    with serving(None, 0, Access()) as url, chromium(shutil.which("chromium")) as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 826}, device_scale_factor=1.5)
        user = User(page, url)
        user.open("Fruit bowl")
        user.click("Suggest labels")
        user.picture_is_shown()
        user.click("Close")
        user.filter("All images")
        page.mouse.move(0, 0)
        expect(page.locator(".photo:not([style*=aspect])")).to_have_count(0)
        Image.open(io.BytesIO(page.screenshot(animations="disabled"))).save(TARGET, quality=90, method=6)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["CVSDK_HOME"] = home
        main()
