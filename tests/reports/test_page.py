"""The report in a real browser."""

import os
import shutil

import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver import Keys

from brats_bundles.reports.cohort import write_report
from brats_bundles.reports.outcome import Outcome

ODD_NAME = '<img src=x onerror="document.title=1"> é#?%20&amp;'


@pytest.fixture
def browser():
    program, driver = map(shutil.which, ("chromium", "chromedriver"))
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = ("disable-background-networking", "disable-component-update", "disable-sync", "disable-quic")
    for flag in ("headless", "disable-gpu", "no-first-run", *quiet, *(["no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def test_a_thousand_cases_rank_sort_and_show(browser, tmp_path):
    Image.new("RGB", (77, 5)).save(tmp_path / f"{ODD_NAME}.jpg")
    outcomes = [Outcome(f"case{i}", True, volumes={"WT": 1000 - i}, expected_dice=0.5 + i / 2000) for i in range(998)]
    outcomes += [Outcome(ODD_NAME, True, volumes={"WT": 99.5}, expected_dice=0.1, picture=f"{ODD_NAME}.jpg")]
    write_report(tmp_path, [*outcomes, Outcome("broken", False, "<b>no</b> FLAIR")])
    browser.get((tmp_path / "report.html").as_uri())

    def find(selector):
        return browser.find_element("css selector", selector)

    def order():
        return browser.execute_script("return [...body.rows].map(row => row.cells[1].textContent)")

    assert order()[:3] == ["broken", ODD_NAME, "case0"]
    assert find("#message").text == "<b>no</b> FLAIR"
    find("body").send_keys(Keys.DOWN)
    assert find("#viewer h2").text == ODD_NAME
    assert browser.execute_script("return image.decode().then(() => image.naturalWidth)") == 77
    assert browser.title == "Segmentation"

    find("#cohort th:last-child").click()
    assert [order()[index] for index in (0, 1, -2, -1)] == ["case997", "case996", "case0", "broken"]
    find("#cohort th:last-child").click()
    assert [order()[index] for index in (0, -1)] == ["case0", "broken"]
    find("#cohort tbody tr").click()
    assert find("#viewer h2").text == "case0"
