"""The Runs view, in Chromium."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect


def row(page, name):
    return page.locator("#run-list li").filter(has=page.get_by_text(name, exact=True))


def legend(page, name):
    return page.locator("#runs-return .u-series").filter(has=page.get_by_text(name, exact=True))


def test_a_row_tells_its_run_apart_and_leads_to_its_champion(open_page, dashboard, finished_run):
    for name in ("one", "other", "torn"):
        shutil.copytree(finished_run, dashboard.runs / name)
    job = json.loads((finished_run / "run.json").read_text())
    job["settings"]["population"] = 99
    (dashboard.runs / "other/run.json").write_text(json.dumps(job))
    (dashboard.runs / "torn/log.jsonl").write_text("{\n")
    page = open_page("runs")
    expect(row(page, "one")).to_contain_text("population: 8 · seed: 0 · started from: jump-runner-3")
    expect(row(page, "other")).to_contain_text("population: 99")
    expect(row(page, "one")).to_contain_text("Reached the generation limit after 3 generations. In 10,000 new")
    expect(row(page, "one").locator("time")).to_contain_text(re.compile(r"\d{4}"))
    expect(row(page, "torn")).to_contain_text("No curve: its log.jsonl is damaged")

    first, *_ = map(json.loads, (finished_run / "log.jsonl").read_text().splitlines())
    plot = page.locator("#runs-return .u-over")
    expect(legend(page, "one")).to_be_visible()
    plot.hover(position={"x": plot.bounding_box()["width"] / 3, "y": 20})
    expect(legend(page, "generation")).to_have_text("generation1")
    expect(legend(page, "one")).to_contain_text(f"{first['validation_return']:.4g}")
    colour = legend(page, "one").locator(".u-marker").get_attribute("style")
    row(page, "other").locator("input").uncheck()
    expect(legend(page, "other")).to_have_count(0)
    assert legend(page, "one").locator(".u-marker").get_attribute("style") == colour

    with page.expect_download() as download:
        row(page, "one").get_by_text("Download").click()
    assert download.value.suggested_filename == "one.safetensors"
    assert download.value.path().read_bytes() == (finished_run / "model.safetensors").read_bytes()
    row(page, "one").get_by_text("Play against").click()
    expect(page.locator("#score")).to_contain_text("The ghost")
    assert (page.input_value("#play-env"), page.input_value("#opponent")) == ("jump-runner-4", "runs/one")
    page.go_back()
    row(page, "other").get_by_text("Watch").click()
    expect(page.locator("#showing")).to_have_text("The model runs/other on jump-runner-4")


@pytest.mark.slow
def test_a_running_curve_grows(open_page, dashboard):
    page = open_page("runs")
    expect(page.locator("#runs-note")).to_contain_text("None yet")
    name = dashboard.start_lesson()["name"]
    expect(row(page, name)).to_contain_text("Training now")
    expect(legend(page, name)).to_be_visible()
    expect(legend(page, "generation")).not_to_have_text(legend(page, "generation").text_content())


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such file names")
def test_an_old_run_is_drawn_and_its_name_stays_text(open_page, dashboard, tmp_path):
    name = '<img src=x onerror=alert(1)>";\r\nx: y'
    shutil.unpack_archive(Path(__file__).parents[1] / "data/format-1.zip", tmp_path)
    shutil.copytree(tmp_path / "ga", dashboard.runs / name, copy_function=shutil.copy)
    page = open_page("runs")
    for part in ("#run-list", "#runs-return .u-legend"):
        expect(page.locator(part)).to_contain_text(name)
    assert page.locator("main img").count() == 0
    header = dashboard.client.get("/api/download", params={"model": f"runs/{name}"}).headers["content-disposition"]
    assert re.fullmatch(r"attachment; filename\*=utf-8''[\w%.]+", header)
