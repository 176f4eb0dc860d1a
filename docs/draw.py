"""Run the manual's pages, and renew the figures and the printed output that they show.

    python docs/draw.py gallery reports
    python docs/draw.py case-stimulation case-no-calls case-bulk --data FOLDER

FOLDER holds the files that the case studies tell a reader to get. `reports` photographs two reports of the
demo, and needs Playwright and Chromium. Read a page's sentences again if its numbers have changed.
"""

import argparse
import re
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

DOCS = Path(__file__).resolve().parent
CODE_AND_OUTPUT = re.compile(r"(```python\n((?:(?!```).)*)```\n)(\n```text\n.*?```\n)?", re.DOTALL)
DPI = 120  # enough for a screen; every version of an image stays in the repository's history
REPORTS = {"report.png": "report.html", "deconvolve.png": "deconvolve-report.html"}


def run_page(page: Path) -> None:
    """Run a page's code, put what it prints under each block, and keep the figures that the page shows."""
    names: dict[str, object] = {}

    def run_block(match: re.Match[str]) -> str:
        with redirect_stdout(StringIO()) as printed:
            exec(match[2], names)
        output = re.sub(r" +\n", "\n", printed.getvalue())
        return match[1] + (f"\n```text\n{output}```\n" if output else "")

    text = CODE_AND_OUTPUT.sub(run_block, page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")
    for image in re.findall(r"\]\((images/[^)]+)\)", text):
        keep(Path(Path(image).name), DOCS / image)


def photograph_reports() -> None:
    from playwright.sync_api import sync_playwright

    subprocess.run([sys.executable, "-m", "genewinnow", "demo", "-o", "demo"], check=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1280, "height": 2000}, reduced_motion="reduce")
        for image, report in REPORTS.items():
            tab.goto(Path("demo", report).resolve().as_uri())
            tab.wait_for_timeout(2000)  # charts are drawn after the page has loaded
            tab.screenshot(path=image)
            keep(Path(image), DOCS / "images" / image)


def keep(drawn: Path, target: Path) -> None:
    image = Image.open(drawn).convert("RGB")
    drawn_at, _ = image.info.get("dpi", (DPI, DPI))
    image.thumbnail((round(image.width * DPI / drawn_at), image.height))
    target.parent.mkdir(exist_ok=True)
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(target, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pages", nargs="+", help="names of pages without .md, or `reports`")
    parser.add_argument("--data", type=Path, help="the folder of downloads")
    arguments = parser.parse_args()
    downloads = list(arguments.data.resolve().iterdir()) if arguments.data else []
    for name in arguments.pages:
        with TemporaryDirectory() as folder, chdir(folder):
            for file in downloads:
                Path(file.name).symlink_to(file)
            if name == "reports":
                photograph_reports()
            else:
                run_page(DOCS / f"{name}.md")


if __name__ == "__main__":
    main()
