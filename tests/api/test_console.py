"""The console, in Chromium."""

import shutil
from contextlib import contextmanager
from datetime import UTC, datetime
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright
from pydantic import SecretStr

from duecast.api.server import http_server, listen
from tests.support.decisions import asking
from tests.support.events import START, draw
from tests.support.queries import Served, late_payer
from tests.support.servers import wait_for

MARKUP = '../<img src="x"> &amp; ação#?'
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    busy = [draw(f"<b>{n}</b>", 199, user="busy") for n in range(25)]
    many = [draw("a", 160, 10**9 + n, user=f"Acme {n:02}", currency="JPY") for n in range(45)]
    return Served(tmp_path_factory.mktemp("book"), [*late_payer(MARKUP), *busy, *many])


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@contextmanager
def opened(browser, app):
    """Also fails on a script error, a breach of the content policy or an outside request."""
    with listen("127.0.0.1", 0) as listener, browser.new_page() as page:
        origin, server = f"http://127.0.0.1:{listener.getsockname()[1]}/", http_server(app)
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.on("request", lambda request: urls.append(request.url))
        try:
            assert "default-src 'none'" in page.goto(origin).headers["content-security-policy"]
            yield page, urls
        finally:
            server.should_exit = True
            thread.join()
    assert [error for error in errors if "status of 4" not in error] == []
    assert all(url.startswith(origin) for url in urls)


def test_from_the_book_to_a_user(browser, served):
    answer = served.queries.explain(MARKUP)
    with opened(browser, served.app()) as (page, _):

        def card(title):
            return page.get_by_role("region", name=title)

        def find(user):
            page.get_by_label("User id").fill(user)
            page.keyboard.press("Enter")

        expect(page.locator("dd").first).to_have_text("45,000,000,990 JPY")
        page.get_by_role("link", name="EUR").click()
        expect(page.locator("dd").first).to_have_text("3,050 EUR")
        expect(card("Aging").locator("tbody tr").nth(3)).to_contain_text("550 EUR")
        card("Worklist").get_by_role("link", name=MARKUP).click()

        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator("dd").first).to_have_text(str(answer.score))
        expect(card("Reasons")).to_contain_text(answer.reasons[0].text)
        expect(card("Open transactions")).to_contain_text("350.00 EUR")
        expect(card("Delay curve").locator("path").first).to_be_visible()
        line = card("Score over time").locator("path").last.get_attribute("d")
        assert line.count("H") == len(served.index.history(MARKUP).scores)
        assert "NaN" not in page.content()
        expect(page.locator("main img")).to_have_count(0)

        page.get_by_label("Amount").fill("40")
        page.keyboard.press("Enter")
        expect(card("What if").locator("td").last).to_have_text("0.00 EUR")

        find("busy")
        expect(page.locator("h1")).to_have_text("busy")
        first = card("Open transactions").locator("td bdi").all_inner_texts()
        page.get_by_role("link", name="Next").click()
        expect(card("Open transactions").locator("tbody tr")).to_have_count(5)
        rest = card("Open transactions").locator("td bdi").all_inner_texts()
        assert sorted(first + rest) == sorted(f"<b>{n}</b>" for n in range(25))
        expect(page.locator("main b")).to_have_count(0)
        find("aCME 1")
        expect(card("Users")).to_contain_text("1 to 10 of 10")
        find("nobody")
        expect(card("Users")).to_contain_text("None.")


def test_the_worklist_and_warnings_by_keyboard_alone(browser, served):
    with opened(browser, served.app()) as (page, _):

        def tab_to(element_id):
            expect(page.locator(f'[id="{element_id}"]')).to_be_visible()
            for _ in range(150):
                if page.evaluate("document.activeElement.id") == element_id:
                    return
                page.keyboard.press("Tab")
            pytest.fail(f"{element_id} cannot be reached")

        users = page.get_by_role("region", name="Worklist").locator("td bdi")
        for element_id, first in (
            ("by-user_id", "Acme 00"),
            ("by-user_id", "Acme 44"),
            ("Next", "Acme 24"),
        ):
            tab_to(element_id)
            page.keyboard.press("Enter")
            expect(users.first).to_have_text(first)
            assert page.evaluate("document.activeElement.id") == element_id
        tab_to("user-Acme 10")
        scrolled = page.evaluate("scrollY")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Acme 10")
        page.go_back()
        expect(users.first).to_have_text("Acme 24")
        assert page.evaluate("scrollY") == scrolled > 0

        tab_to("search")
        page.keyboard.type("me 4\n")
        expect(users).to_have_count(5)
        tab_to("download")
        with page.expect_download() as download:
            page.keyboard.press("Enter")
        assert (
            download.value.path()
            .read_text()
            .splitlines()[1]
            .startswith("Acme 44,JPY,1000000044.00,")
        )

        page.get_by_role("link", name="See all").press("Enter")
        page.get_by_label("kind").select_option("past_due")
        page.get_by_role("button", name="Filter").press("Enter")
        expect(page.get_by_role("navigation", name="Pages")).to_contain_text("1 to 20 of 50")


def test_no_figure_is_cut_off_on_a_phone(browser, served):
    clipped = """[...document.querySelectorAll("html, section, dl > div")]
        .filter(e => e.scrollWidth > e.clientWidth).length"""
    with opened(browser, served.app()) as (page, _):
        page.set_viewport_size({"width": 360, "height": 700})
        for place, title in (
            ("", "The portfolio"),
            ("user=Acme 01", "Acme 01"),
            ("page=warnings", "Warnings"),
        ):
            page.evaluate("place => location.hash = place", place)
            expect(page.locator("h1")).to_have_text(title)
            assert page.evaluate(clipped) == 0


@pytest.mark.servers
def test_it_follows_the_real_stream_and_outlives_its_server(browser, deployment):
    today = (datetime.now(UTC) - START).days
    worker = deployment.start_worker()
    deployment.publish(draw("a", today, user=user) for user in ("stays", "leaves"))
    wait_for(deployment.latest)
    [url] = deployment.start_apis(1)
    with browser.new_page() as page:
        page.goto(url)
        expect(page.locator("dd").first).to_have_text("200 EUR")
        page.get_by_label("Filter by id").fill("half typed")
        deployment.publish([draw("b", today, 50, user="stays")])
        expect(page.locator("dd").first).to_have_text("250 EUR")
        expect(page.get_by_label("Filter by id")).to_have_value("half typed")
        worker.terminate()
        worker.wait(30)
        deployment.run("erase", "leaves")
        expect(page.locator("dd").first).to_have_text("150 EUR")
        expect(page.locator("main")).not_to_contain_text("leaves")

        page.get_by_role("region", name="Worklist").get_by_role("link", name="stays").click()
        expect(page.get_by_role("region", name="Decisions")).to_contain_text("None.")
        page.request.post(f"{url}v1/decisions", data=asking("order-7", 10**6, "stays"))
        expect(page.get_by_role("region", name="Decisions")).to_contain_text("order-7")
        deployment.close()
        expect(page.get_by_role("status")).to_contain_text("duecast cannot be reached")
        expect(page.locator("h1")).to_have_text("stays")


def test_it_asks_for_the_token_and_keeps_it_out_of_urls(browser, served):
    token = "0123456789abcdef"
    with opened(browser, served.app(SecretStr(token))) as (page, urls):
        for typed, shown in (("mistyped", "That token is wrong."), (token, "The portfolio")):
            page.get_by_label("Token", exact=True).fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator("main")).to_contain_text(shown)
    assert not any(token in url for url in urls)
